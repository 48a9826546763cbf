//! Learns a series' normal share of bad answers, and looks for a rise.
//!
//! It is a CUSUM of Bernoulli log-likelihood ratios. Answers of one round tend to fail together, as they do at
//! temperature 0, so a round counts for as many answers as the series' own past shows to be independent.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::cusum::{Cusum, Threshold};
use super::tuning::TUNING;
use crate::model::{Round, Sensitivity, SignalGroup, SignalStatus};
use crate::signal::MIN_ROUNDS;
use crate::stats::clip;

/// A round has a few answers.
const MEMORY_ANSWERS: f64 = 20_000.0;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Counts {
    bad: f64,
    all: f64,
    /// The pairs in one round whose first answer is bad, and those in which both are.
    pairs: f64,
    bad_pairs: f64,
}

impl Counts {
    fn of(round: &Round, ratio: Option<f64>) -> Option<Self> {
        let all = round.answers.checked.unwrap_or(1.0);
        let bad = ratio?.min(1.0) * all;
        (all >= 1.0).then(|| Self { bad, all, pairs: bad * (all - 1.0), bad_pairs: bad * (bad - 1.0).max(0.0) })
    }

    /// Adds newer counts. The older ones fade, so that about `memory` answers remain.
    fn add(&mut self, new: Self, memory: f64) {
        let kept = ((memory - new.all).max(0.0) / self.all.max(1.0)).min(1.0);
        *self = Self {
            bad: kept * self.bad + new.bad,
            all: kept * self.all + new.all,
            pairs: kept * self.pairs + new.pairs,
            bad_pairs: kept * self.bad_pairs + new.bad_pairs,
        };
    }

    fn share(self) -> Option<f64> {
        (self.all > 0.0).then(|| self.bad / self.all)
    }

    /// A standard error below the share, if each answer counts for `weight`.
    fn least_share(self, weight: f64) -> Option<f64> {
        self.share().map(|share| share - (share * (1.0 - share).max(0.0) / (weight * self.all)).sqrt())
    }

    /// On the high side while the answers are few.
    fn cautious_share(self) -> f64 {
        ((self.bad + TUNING.prior_answers) / (self.all + 2.0 * TUNING.prior_answers)).max(TUNING.min_bad_share)
    }

    /// What one answer counts for in a round of so many.
    fn weight(self, answers: f64) -> f64 {
        let share = self.cautious_share();
        let after_bad = (self.bad_pairs + TUNING.prior_answers * share) / (self.pairs + TUNING.prior_answers);
        let correlation = ((after_bad - share) / (1.0 - share)).clamp(0.0, 1.0);
        1.0 / (1.0 + (answers - 1.0) * correlation)
    }

    /// The logarithm of how much likelier these answers are at one share than at another.
    fn evidence(self, share: f64, against: f64) -> f64 {
        self.bad * (share / against).ln() + (self.all - self.bad) * ((1.0 - share) / (1.0 - against)).ln()
    }
}

/// Answers that say something wrong, and answers that the server cuts short, each have a normal share of their own.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BadAnswers {
    #[serde(flatten)]
    wrong: Share,
    #[serde(default, skip_serializing_if = "Share::is_unknown")]
    cut: Share,
}

impl BadAnswers {
    pub fn observe(&mut self, round: &Round, sensitivity: Sensitivity) {
        // A lost enforcement has a finding of its own.
        self.wrong.observe(round, round.answers.bad_ratio.filter(|_| round.enforced != Some(false)), sensitivity);
        self.cut.observe(round, round.answers.cut_ratio, sensitivity);
    }

    /// The share that is shown is the one that alarms, or else the first that was measured.
    fn shows_cut(&self) -> bool {
        self.wrong.alarm_since.is_none() && (self.cut.alarm_since.is_some() || self.wrong.is_unknown())
    }

    fn shown(&self) -> &Share {
        if self.shows_cut() { &self.cut } else { &self.wrong }
    }

    pub fn alarm_since(&self) -> Option<DateTime<Utc>> {
        self.shown().alarm_since
    }

    /// Follows "the answers are".
    pub fn adjective(&self) -> &'static str {
        if self.shows_cut() { "cut short" } else { "bad" }
    }

    pub fn is_unknown(&self) -> bool {
        self.shown().is_unknown()
    }

    pub fn is_undecided(&self) -> bool {
        self.wrong.is_undecided() || self.cut.is_undecided()
    }

    pub fn status(&self) -> Option<SignalStatus> {
        self.shown().status()
    }

    pub fn accept(&mut self) {
        self.wrong.accept();
        self.cut.accept();
    }

    pub fn end_alarm(&mut self) {
        *self = self.inherited();
    }

    /// What another replica can start from.
    pub fn inherited(&self) -> Self {
        Self { wrong: self.wrong.afresh(), cut: self.cut.afresh() }
    }

    pub fn is_sound(&self) -> bool {
        self.wrong.is_sound() && self.cut.is_sound()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Share {
    normal: Counts,
    /// The answers since a suspicion or an alarm began. They are learned only if it proves false.
    held: Counts,
    recent: Counts,
    /// One for each of the alternative hypotheses.
    rises: [Cusum; 2],
    alarm_since: Option<DateTime<Utc>>,
    back: Cusum,
    /// The share that the alarm had measured when the evidence of a recovery began.
    alarm_share: f64,
}

impl Share {
    fn observe(&mut self, round: &Round, ratio: Option<f64>, sensitivity: Sensitivity) {
        let Some(counts) = Counts::of(round, ratio) else { return };
        self.recent.add(counts, TUNING.recent_answers);
        // Where nearly all answers are bad, their share has no room to rise.
        if self.is_learning()
            || (self.normal.share() > Some(1.0 - TUNING.bad_share_rises[0]) && self.alarm_since.is_none())
        {
            return self.normal.add(counts, MEMORY_ANSWERS);
        }
        // A baseline with few bad answers cannot show how they go together. Those of an alarm do.
        let seen = if self.alarm_since.is_some() { self.held } else { self.normal };
        let measured = self.normal.share().unwrap_or_default().min(1.0 - TUNING.min_bad_share);
        let (normal, weight) = (self.normal.cautious_share().max(measured), seen.weight(counts.all));
        let risen = |rise: f64| normal + rise * (1.0 - normal);
        // No single round is a proof, however many answers it has.
        let caution = Threshold::new(sensitivity, MIN_ROUNDS).rounds / MIN_ROUNDS;
        let proof = |evidence: f64, threshold: f64| clip(weight * evidence / threshold, TUNING.likely);
        if self.alarm_since.is_some() {
            self.held.add(counts, TUNING.recent_answers * 4.0);
            if self.back.sum <= 0.0 || self.alarm_share <= normal {
                // Outside this range, a recovery would take too long to show, or one bad answer would undo it.
                let [least, most] = [4.0 * TUNING.min_bad_share, 0.5].map(risen);
                self.alarm_share = self.held.least_share(weight).unwrap_or(most).clamp(least, most);
            }
            self.back.add(proof(counts.evidence(normal, self.alarm_share), TUNING.bad_share_thresholds[0]), round.time);
            if self.back.is_proven() {
                *self = self.afresh();
            }
            return;
        }
        self.held.add(counts, MEMORY_ANSWERS);
        for ((test, rise), threshold) in
            self.rises.iter_mut().zip(TUNING.bad_share_rises).zip(TUNING.bad_share_thresholds)
        {
            test.add(proof(counts.evidence(risen(rise), normal), caution * threshold), round.time);
        }
        if let Some(proven) = self.rises.iter().rfind(|test| test.is_proven()) {
            self.alarm_since = proven.since;
        } else if self.rises.iter().all(|test| test.sum <= 0.0) {
            self.normal.add(std::mem::take(&mut self.held), MEMORY_ANSWERS);
        }
    }

    fn is_learning(&self) -> bool {
        self.normal.all < TUNING.learning_answers
    }

    fn is_unknown(&self) -> bool {
        self.normal.all == 0.0
    }

    /// Whether a few more rounds may raise or end an alarm.
    fn is_undecided(&self) -> bool {
        // It takes more than one bad answer.
        let tests = if self.alarm_since.is_some() { std::slice::from_ref(&self.back) } else { &self.rises };
        tests.iter().any(|test| test.is_open_at(TUNING.suspicious + 1.0 / MIN_ROUNDS))
    }

    fn status(&self) -> Option<SignalStatus> {
        let baseline = self.normal.share().filter(|_| !self.is_learning());
        let level = if self.alarm_since.is_some() { self.held } else { self.recent }.share().or(baseline)?;
        Some(SignalStatus {
            signal: SignalGroup::BadAnswers,
            learning: self.is_learning(),
            learning_progress: self.is_learning().then(|| self.normal.all / TUNING.learning_answers),
            regressed: self.alarm_since.is_some(),
            on_step: false,
            baseline,
            level: Some(level),
            change: baseline.map(|baseline| level - baseline),
            since: self.alarm_since,
            no_page: None,
        })
    }

    /// Accepts the share of bad answers during an active alarm as normal.
    fn accept(&mut self) {
        if self.alarm_since.is_some() {
            *self = Self { normal: self.held, recent: self.recent, ..Self::default() };
        }
    }

    fn afresh(&self) -> Self {
        Self { normal: self.normal, ..Self::default() }
    }

    fn is_sound(&self) -> bool {
        let is_sound =
            |of: &Counts| of.bad >= 0.0 && of.bad <= of.all * 1.001 && of.pairs >= 0.0 && of.bad_pairs >= 0.0;
        [self.normal, self.held, self.recent].iter().all(is_sound)
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};

    use super::*;
    use crate::model::Answers;
    use crate::schedule::tests::series;

    const DAY: u32 = 1440;

    /// A series with two answers a round, and a round a minute.
    struct Model {
        detector: BadAnswers,
        round: Round,
        random: SmallRng,
        /// The second answer of a round is always the same as the first.
        repeats: bool,
        cut_ratio: Option<f64>,
    }

    impl Model {
        fn new(seed: u64) -> Self {
            let (round, random) = (Round::new(DateTime::UNIX_EPOCH, series("chat")), SmallRng::seed_from_u64(seed));
            Self { detector: BadAnswers::default(), round, random, repeats: false, cut_ratio: None }
        }

        /// Says whether there is an alarm after it.
        fn round(&mut self, share: f64) -> bool {
            let first = self.random.random_bool(share);
            let second = if self.repeats { first } else { self.random.random_bool(share) };
            let bad_ratio = Some(f64::from(u8::from(first) + u8::from(second)) / 2.0);
            self.round.answers = Answers { checked: Some(2.0), bad_ratio, cut_ratio: self.cut_ratio };
            self.detector.observe(&self.round, Sensitivity::Normal);
            self.detector.alarm_since().is_some()
        }

        fn answers_until(&mut self, is_alarmed: bool, share: f64) -> u32 {
            2 * (1..DAY).find(|_| self.round(share) == is_alarmed).unwrap_or(DAY)
        }
    }

    #[test]
    fn a_rise_is_found_within_a_few_answers_and_ends_when_it_is_mended() {
        for (normal, risen, most) in [(0.01, 0.2, 40), (0.0, 1.0, 4), (0.0, 0.1, 90), (0.1, 0.5, 40)] {
            let delay = |seed| {
                let mut model = Model::new(seed);
                assert!(!(0..DAY).any(|_| model.round(normal)), "seed {seed}");
                let delay = model.answers_until(true, risen);
                assert!(model.answers_until(false, normal) < 500, "seed {seed}");
                delay
            };
            let mut delays: Vec<u32> = (0..101).map(delay).collect();
            delays.sort_unstable();
            println!("{normal} to {risen}: {} answers (median), {} (90%)", delays[50], delays[90]);
            assert!(delays[50] <= most, "{normal} to {risen}: {}", delays[50]);
        }
    }

    #[test]
    fn a_steady_share_gives_at_most_one_false_alarm_a_year() {
        const YEARS: u64 = 3;
        for (share, repeats) in
            [(0.0, false), (0.02, false), (0.1, false), (0.95, false), (1.0, false), (0.02, true), (0.1, true)]
        {
            let in_a_year = |seed| {
                let (mut model, mut was) = (Model { repeats, ..Model::new(seed) }, false);
                (0..365 * DAY).filter(|_| !std::mem::replace(&mut was, model.round(share)) && was).count()
            };
            let alarms: usize = (0..YEARS).map(in_a_year).sum();
            println!("{share}, repeats {repeats}: {alarms} false alarms in {YEARS} years");
            assert!(alarms as u64 <= YEARS, "{share}, {repeats}: {alarms}");
        }
    }

    #[test]
    fn a_small_steady_rise_does_not_recover_by_chance() {
        for share in [0.05, 0.1] {
            let mut model = Model::new(1);
            (0..DAY).for_each(|_| assert!(!model.round(0.0)));
            (0..3 * DAY).for_each(|_| _ = model.round(share));
            let without_alarm = (0..7 * DAY).filter(|_| !model.round(share)).count();
            assert!(without_alarm == 0 && model.answers_until(false, 0.0) < 700, "{share}: {without_alarm}");
        }
    }

    #[test]
    fn cut_answers_alarm_only_if_they_were_once_seen_whole() {
        for (before, alarms) in [(None, false), (Some(1.0), false), (Some(0.0), true)] {
            let mut model = Model { cut_ratio: before, ..Model::new(1) };
            (0..100).for_each(|_| assert!(!model.round(0.0)));
            model.detector = serde_json::from_value(serde_json::to_value(&model.detector).unwrap()).unwrap();
            model.cut_ratio = Some(1.0);
            assert_eq!((0..100).any(|_| model.round(0.0)), alarms, "{before:?}");
        }
    }

    #[test]
    fn an_accepted_share_is_normal_and_a_standing_alarm_is_never_learned() {
        let mut model = Model::new(1);
        (0..100).for_each(|_| assert!(!model.round(0.0)));
        model.answers_until(true, 0.3);
        assert!((0..7 * DAY).all(|_| model.round(0.3)));
        model.detector.accept();
        assert!(!(0..DAY).any(|_| model.round(0.3)));
    }
}
