//! What a server's real users meet, by its own counters. These figures explain a finding, and never raise one.

use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

use super::{Seconds, spelled_enum};

spelled_enum! {
    pub enum UserFigure {
        Ttft = "ttft_seconds",
        Itl = "itl_seconds",
        /// Of the requests.
        Errors = "error_ratio",
        /// For each request that started.
        Preemptions = "preemption_ratio",
        /// The accepted draft tokens of a step, and one more.
        TokensPerStep = "tokens_per_step",
    }
}

impl UserFigure {
    fn label(self) -> &'static str {
        match self {
            Self::Ttft => "TTFT",
            Self::Itl => "ITL",
            Self::Errors => "errors",
            Self::Preemptions => "preemptions",
            Self::TokensPerStep => "tokens a step",
        }
    }

    fn show(self, value: f64) -> String {
        match self {
            Self::Ttft | Self::Itl => Seconds(value).to_string(),
            Self::Errors | Self::Preemptions => format!("{:.1}%", 100.0 * value),
            Self::TokensPerStep => format!("{value:.2}"),
        }
    }

    /// By more than the mix of prompts moves it within minutes.
    fn is_worse(self, before: f64, now: f64) -> bool {
        match self {
            Self::Ttft => now > 1.5 * before,
            Self::Itl => now > 1.15 * before,
            Self::Errors | Self::Preemptions => now > before + 0.02,
            Self::TokensPerStep => now < 0.9 * before,
        }
    }
}

/// What a mean is made of.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Total {
    pub sum: f64,
    pub count: f64,
}

/// One for each [`UserFigure`]. What is not counted has a count of zero.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Totals([Total; UserFigure::ALL.len()]);

impl Index<UserFigure> for Totals {
    type Output = Total;

    fn index(&self, figure: UserFigure) -> &Total {
        &self.0[figure as usize]
    }
}

impl IndexMut<UserFigure> for Totals {
    fn index_mut(&mut self, figure: UserFigure) -> &mut Total {
        &mut self.0[figure as usize]
    }
}

impl Totals {
    pub fn of(total: impl Fn(UserFigure) -> Total) -> Self {
        Self(std::array::from_fn(|at| total(UserFigure::ALL[at])))
    }

    pub fn plus(self, other: Self) -> Self {
        Self::of(|of| Total { sum: self[of].sum + other[of].sum, count: self[of].count + other[of].count })
    }

    pub fn minus(self, other: Self) -> Self {
        Self::of(|of| Total { sum: self[of].sum - other[of].sum, count: self[of].count - other[of].count })
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|total| total.count <= 0.0)
    }

    /// Those that have at least this count.
    pub fn means(&self, min_count: f64) -> Users {
        let mean = |figure| Some(self[figure]).filter(|total| total.count >= min_count).map(|of| of.sum / of.count);
        Users {
            ttft: mean(UserFigure::Ttft).map(Seconds),
            itl: mean(UserFigure::Itl).map(Seconds),
            error_ratio: mean(UserFigure::Errors),
            preemption_ratio: mean(UserFigure::Preemptions),
            tokens_per_step: mean(UserFigure::TokensPerStep),
        }
    }
}

/// Means over real traffic, with the probes taken out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Users {
    #[serde(rename = "ttft_seconds")]
    pub ttft: Option<Seconds>,
    #[serde(rename = "itl_seconds")]
    pub itl: Option<Seconds>,
    pub error_ratio: Option<f64>,
    pub preemption_ratio: Option<f64>,
    pub tokens_per_step: Option<f64>,
}

impl Users {
    pub fn get(&self, figure: UserFigure) -> Option<f64> {
        match figure {
            UserFigure::Ttft => Some(self.ttft?.0),
            UserFigure::Itl => Some(self.itl?.0),
            UserFigure::Errors => self.error_ratio,
            UserFigure::Preemptions => self.preemption_ratio,
            UserFigure::TokensPerStep => self.tokens_per_step,
        }
    }

    /// Such as "TTFT 120 ms, ITL 21.0 ms, errors 0.0%". `None` if nothing is known.
    pub fn words(&self) -> Option<String> {
        let one = |&figure: &UserFigure| Some(format!("{} {}", figure.label(), figure.show(self.get(figure)?)));
        UserFigure::ALL.iter().filter_map(one).reduce(|all, one| format!("{all}, {one}"))
    }
}

/// The users' figures before a finding's onset, and lately.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct UserImpact {
    pub before: Users,
    pub now: Users,
    /// The fault is in what is answered, which the server's counters may not show.
    pub may_be_unseen: bool,
}

impl UserImpact {
    /// Each figure that got worse, with its value before and now.
    pub fn worse(&self) -> impl Iterator<Item = (UserFigure, f64, f64)> + '_ {
        let both = |&figure: &UserFigure| Some((figure, self.before.get(figure)?, self.now.get(figure)?));
        UserFigure::ALL.iter().filter_map(both).filter(|&(figure, before, now)| figure.is_worse(before, now))
    }

    /// `None` unless a figure got worse, or both latencies are known not to have.
    pub fn is_affected(&self) -> Option<bool> {
        let is_known = [self.before, self.now].iter().all(|users| users.ttft.is_some() && users.itl.is_some());
        if self.worse().next().is_some() { Some(true) } else { (is_known && !self.may_be_unseen).then_some(false) }
    }

    /// In a sentence.
    pub fn words(&self) -> String {
        let change = |(figure, before, now): (UserFigure, f64, f64)| {
            let verb = if now > before { "rose" } else { "fell" };
            format!("{} {verb} from {} to {}", figure.label(), figure.show(before), figure.show(now))
        };
        let now = self.now.words().unwrap_or_default();
        match self.is_affected() {
            Some(true) => format!("Users' {}.", Vec::from_iter(self.worse().map(change)).join(", and their ")),
            Some(false) => format!("Users are not affected yet: {now}."),
            None if self.may_be_unseen => format!("Users now have {now}. The server may not count this fault."),
            None => format!("Users now have {now}. There are too few figures to compare with the time before."),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_are_called_unaffected_only_where_that_was_measured() {
        let users = |itl| Users { ttft: Some(Seconds(0.12)), itl: Some(Seconds(itl)), ..Users::default() };
        for (before, now, may_be_unseen, want) in [
            (users(0.021), users(0.048), true, "Users' ITL rose from 21.0 ms to 48.0 ms."),
            (users(0.021), users(0.022), false, "Users are not affected yet: TTFT 120 ms, ITL 22.0 ms."),
            (users(0.021), users(0.022), true, "Users now have TTFT 120 ms, ITL 22.0 ms. The server may not count"),
            (Users::default(), users(0.048), false, "Users now have TTFT 120 ms, ITL 48.0 ms. There are too few"),
        ] {
            let words = UserImpact { before, now, may_be_unseen }.words();
            assert!(words.starts_with(want), "{words}");
        }
    }
}
