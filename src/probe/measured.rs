//! All that a round has found.

use super::burst::Found;
use super::summary::failure;
use crate::model::{Arm, Burst, Evidence, FieldCosts, Reach, Round, Sample, Timings, TrafficLine};
use crate::step::{Profile, Replies};

/// How much of a failing answer is kept.
const EVIDENCE_CHARACTERS: usize = 2000;

pub struct Measured {
    pub round: Round,
    /// Every request that was sent, whatever for, but for those of bursts.
    pub samples: Vec<Sample>,
    pub timings: Timings,
    /// The measured ones as gaps, for [`crate::step::in_hindsight`].
    pub replies: Replies,
    pub profile: Option<Profile>,
    /// Where the time of the masks goes, if a burst showed them.
    pub mask_fields: Option<FieldCosts>,
    /// The fewest fields of its example that an answer had, where the prompt asks for a copy of one.
    pub reach: Option<Reach>,
    pub evidence: Option<Evidence>,
    /// The round ended early, because the server is down, in trouble or refuses the key.
    pub halted: bool,
}

impl Measured {
    /// With nothing known beyond these.
    pub fn of(round: Round, samples: Vec<Sample>) -> Self {
        let (timings, replies, profile, mask_fields, reach, evidence, halted) = Default::default();
        Self { round, samples, timings, replies, profile, mask_fields, reach, evidence, halted }
    }

    pub fn burst_samples(&self) -> impl Iterator<Item = &Sample> + Clone {
        self.timings.bursts.iter().flat_map(Burst::samples)
    }

    pub fn all_samples(&self) -> impl Iterator<Item = &Sample> + Clone {
        self.samples.iter().chain(self.burst_samples())
    }

    pub(super) fn add_bursts(&mut self, found: Found, bursts: Vec<Burst>, bad: Option<&[Sample]>) {
        self.round.batch_bad_answers = bad.map(|bad| bad.len() as f64);
        self.round.no_batch = found.as_ref().err().copied();
        (self.round.batch, self.mask_fields) =
            found.ok().flatten().map_or((None, None), |(batch, fields)| (Some(batch), fields));
        self.timings.bursts = bursts;
        let constrained =
            self.burst_samples().filter(|sample| sample.arm == Arm::Constrained && self.round.failure.is_none());
        let traced = constrained.filter_map(|sample| sample.trace_id.as_deref()).last().map(Into::into);
        self.round.trace_id = traced.or(self.round.trace_id.take());
    }

    /// Keeps a failing request as the round's evidence, unless it has some.
    pub(super) fn blame(&mut self, sample: &Sample, request: FailedRequest) {
        let (Some(mut failure), None) = (failure(sample), &self.evidence) else { return };
        let answer = sample.whole_answer().map(|text| text.chars().take(EVIDENCE_CHARACTERS).collect());
        let first = self.round.failure.get_or_insert_with(|| failure.clone());
        let (curl, line) = match request {
            FailedRequest::Curl(curl) => (curl, None),
            FailedRequest::Line(line) => {
                [first, &mut failure].into_iter().for_each(|of| of.message = format!("{line}: {}", of.message));
                (String::new(), Some(line))
            }
        };
        let (time, series, server_message) = (self.round.time, self.round.series.clone(), sample.private_error.clone());
        self.evidence = Some(Evidence { time, series, failure, answer, curl, line, server_message });
    }
}

/// What stands for a failing request in its evidence.
pub(super) enum FailedRequest {
    /// The command that repeats it.
    Curl(String),
    /// A customer's place in its file. Only the daemon knows the command that repeats that.
    Line(TrafficLine),
}
