//! All that a round has found.

use super::burst::Found;
use super::summary::failure;
use crate::model::{Burst, Evidence, FieldCosts, Round, Sample, Timings};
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
    pub evidence: Option<Evidence>,
    /// The round ended early, because the server is down, in trouble or refuses the key.
    pub halted: bool,
}

impl Measured {
    /// With nothing known beyond these.
    pub fn of(round: Round, samples: Vec<Sample>) -> Self {
        let (timings, replies, profile, mask_fields, evidence, halted) = Default::default();
        Self { round, samples, timings, replies, profile, mask_fields, evidence, halted }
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
    }

    /// Keeps a failing request as the round's evidence, unless it has some. `curl` repeats the request.
    pub(super) fn blame(&mut self, sample: &Sample, curl: String) {
        let (Some(failure), None) = (failure(sample), &self.evidence) else { return };
        let answer = sample.whole_answer().map(|text| text.chars().take(EVIDENCE_CHARACTERS).collect());
        self.round.failure.get_or_insert_with(|| failure.clone());
        self.evidence =
            Some(Evidence { time: self.round.time, series: self.round.series.clone(), failure, answer, curl });
    }
}
