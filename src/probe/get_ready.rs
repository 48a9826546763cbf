//! What comes before a round's arms: the warm-up, and the test of the user's own constraint.

use super::Rounds;
use super::batches::BatchRunner;
use super::round::WARM_UP_TOKENS;
use crate::api::Unsupported;
use crate::client::{Adapter, Endpoint, MAX_TRIES};
use crate::model::{Arm, Generation, Kind, Purpose, Sample, Variation};
use crate::server::Concession;

/// Of a traffic file's constraints, in one round.
const MOST_TESTED: usize = 3;
const MOST_PASSED_OVER: usize = 200;

impl Rounds {
    pub(super) async fn get_ready(
        &mut self,
        endpoint: &Endpoint,
        batches: &mut BatchRunner<'_>,
    ) -> Result<(), Unsupported> {
        if !matches!(self.workload.generation, Generation::Text(_)) {
            return Ok(());
        }
        Adapter::new(endpoint, self.method.deadlines).start_round();
        self.warm_up(endpoint, batches).await?;
        if self.tests_own_constraint() && !batches.halted {
            let tests = self.find_enforced_turn(endpoint).await?;
            if !tests.is_empty() {
                batches.samples.extend(tests);
                // Their prompts may have taken the workload's place in the prefix cache.
                self.warm_up(endpoint, batches).await?;
            }
        }
        Ok(())
    }

    /// The test of a kind stands for the built-in workloads, and for any object.
    pub fn tests_own_constraint(&self) -> bool {
        self.verified_form().is_some_and(|form| form.kind != Kind::JsonObject) && !self.is_builtin
    }

    /// It opens the connections and fills the prefix and grammar caches, so both arms find them alike. It is sent
    /// again whenever it has shown that this server needs another request.
    async fn warm_up(&mut self, endpoint: &Endpoint, batches: &mut BatchRunner<'_>) -> Result<(), Unsupported> {
        // A unique constraint fills no cache, so it is sent only to learn whether a hosted service takes it.
        let is_needless =
            self.workload.variation == Variation::UniqueConstraint && !endpoint.identity.backend.may_be_hosted();
        let arm = if is_needless { Arm::Control } else { Arm::Constrained };
        let mut adapter = Adapter::new(endpoint, self.method.deadlines);
        for tries_left in (0..MAX_TRIES).rev() {
            let short = || self.generation().with_max_tokens(WARM_UP_TOKENS);
            let batch = (0..self.method.concurrency).map(|_| (short(), arm));
            let before = batches.samples.len();
            let Some(sample) = batches.take(batch.collect(), Purpose::WarmUp).await?.first().cloned() else { break };
            if !adapter.learn(&sample, &short()).await || tries_left == 0 {
                break;
            }
            batches.forgive(before);
        }
        batches.samples.append(&mut adapter.spent);
        self.is_simplified = endpoint.concedes(&self.generation(), Concession::NoLimits);
        Ok(())
    }

    /// Tests this turn's constraint. A traffic file's turns move past those that the server drops, while it has others.
    async fn find_enforced_turn(&mut self, endpoint: &Endpoint) -> Result<Vec<Sample>, Unsupported> {
        let (mut tests, mut tested) = (Vec::new(), 0);
        if self.workload.is_traffic() {
            let start = self.turn;
            for _ in 0..MOST_PASSED_OVER {
                let generation = self.generation();
                // A known one is tested again now and then, in case the server has learned it.
                if self.own.is_applied(&generation) != Some(false) || self.turn == start {
                    tests.extend(self.own.refresh(endpoint, &generation, &self.method, (self.epoch, self.count)).await);
                    tested += 1;
                }
                if self.own.is_applied(&generation) != Some(false) {
                    self.enforced_turn = Some(self.turn);
                    return Ok(tests);
                }
                self.turn += 1;
                self.skip_unsupported(endpoint)?;
                if tested == MOST_TESTED {
                    break;
                }
            }
            self.next_turn = Some(self.turn);
            self.turn = self.enforced_turn.unwrap_or(start);
        }
        tests.extend(self.own.refresh(endpoint, &self.generation(), &self.method, (self.epoch, self.count)).await);
        Ok(tests)
    }
}
