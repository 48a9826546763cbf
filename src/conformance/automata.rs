//! One budget of memory for the automata of all constraints together, whatever tools, lines and workloads they are of.
//!
//! An automaton is built when an answer first needs it. One that does not fit in the budget is built again for each
//! answer, so every answer is still checked.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const BUDGET_BYTES: usize = 96 << 20;

static USED_BYTES: AtomicUsize = AtomicUsize::new(0);

/// A part of the budget, which is given back when it is dropped.
struct Share(usize);

impl Share {
    fn take(bytes: usize) -> Option<Self> {
        let within_budget = |used: usize| used.checked_add(bytes).filter(|&sum| sum <= BUDGET_BYTES);
        USED_BYTES.fetch_update(Relaxed, Relaxed, within_budget).ok().map(|_| Self(bytes))
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        USED_BYTES.fetch_sub(self.0, Relaxed);
    }
}

/// `None` inside says that it cannot be built.
pub(super) struct Cached<T>(OnceLock<Option<(T, Share)>>);

impl<T> Cached<T> {
    pub fn empty() -> Self {
        Self(OnceLock::new())
    }

    /// One whose size is in proportion to its text, and so needs no budget.
    pub fn of(built: T) -> Self {
        Self(Some((built, Share(0))).into())
    }

    /// `build` also gives the size in bytes.
    pub fn with<R>(&self, build: impl FnOnce() -> Option<(T, usize)>, work: impl FnOnce(&T) -> R) -> Option<R> {
        if let Some(kept) = self.0.get() {
            return kept.as_ref().map(|(built, _)| work(built));
        }
        let Some((built, bytes)) = build() else {
            self.0.get_or_init(|| None);
            return None;
        };
        let result = work(&built);
        if let Some(share) = Share::take(bytes) {
            self.0.get_or_init(|| Some((built, share)));
        }
        Some(result)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_does_not_fit_is_built_again() {
        for (bytes, want) in [(Some(0), 1), (Some(BUDGET_BYTES + 1), 3), (None, 1)] {
            let (cached, mut builds) = (Cached::empty(), 0);
            for _ in 0..3 {
                let build = || {
                    builds += 1;
                    bytes.map(|bytes| (7, bytes))
                };
                assert_eq!(cached.with(build, |built| *built), bytes.map(|_| 7));
            }
            assert_eq!(builds, want, "{bytes:?}");
        }
    }
}
