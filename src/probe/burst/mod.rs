//! A burst of constrained requests against a burst of free ones, which shows the masks that a lone request hides.

mod answers;
mod search;
mod sender;
mod shape;

use chrono::Utc;

pub(super) use self::search::{Earlier, Found, Search};
pub use self::search::{Look, Room};
use self::sender::Sender;
pub use self::shape::time_in_flight;
pub(super) use self::shape::{CONTROL_STEPS, MAX_ANSWER_TOKENS, Shape};
use super::measured::FailedRequest;
use super::{Measured, Rounds};
use crate::client::Endpoint;
use crate::model::{Arm, Burst, Bursts, FieldCosts, Generation, Load, NoBatch, Round, Variation};
use crate::server::is_self_hosted;
use crate::workload::plain_beside_constraints;

/// The daemon sends no burst into a KV cache that is fuller than this.
const FULL_KV_CACHE: f64 = 0.85;

/// Who sends a burst, which decides how much harm it may risk.
#[derive(Clone, Copy, PartialEq)]
pub enum Caller {
    Daemon,
    Probe,
    Gate,
}

/// Whether more requests would push a server's users into its queue, or out of its cache. One that no longer
/// gives the load that it gave in this round may be too busy to.
pub(super) fn is_full(load: &Load, round: &Round) -> bool {
    let has_gone_silent =
        round.load.running_requests.is_some() && load.running_requests.or(load.waiting_requests).is_none();
    load.waiting_requests >= Some(1.0) || load.kv_cache_ratio > Some(FULL_KV_CACHE) || has_gone_silent
}

impl Rounds {
    /// Whether the series gets bursts on this server at all. If not, the round is told why.
    pub fn may_burst(&self, endpoint: &Endpoint, round: &mut Round, caller: Caller) -> bool {
        let (identity, is_requested) = (&endpoint.identity, self.method.bursts == Bursts::Requested);
        let is_load_known = round.load.running_requests.is_some() && identity.gateway().is_none();
        let refusal = if !self.has_bursts_if_allowed() {
            NoBatch::NoConstraint
        } else if !identity.backend.may_overlap_masks() && !is_requested {
            NoBatch::NoOverlap
        } else if self.method.bursts == Bursts::Never && (caller != Caller::Gate || self.method.concurrency == 1) {
            NoBatch::FixedConcurrency
        } else if !is_self_hosted(&endpoint.link.replica.target, identity.backend) {
            NoBatch::MayBePaid
        } else if round.is_unanswered() {
            return false;
        } else if !is_load_known && !is_requested && caller != Caller::Gate {
            NoBatch::LoadUnknown
        } else {
            return true;
        };
        round.no_batch = Some(refusal).filter(|_| self.series.kind.is_constrained());
        false
    }

    /// A new constraint in each request would fill the server's grammar cache.
    pub fn has_bursts_if_allowed(&self) -> bool {
        let is_repeatable = self.series.kind.is_constrained() && self.workload.variation != Variation::UniqueConstraint;
        is_repeatable && self.method.bursts != Bursts::Needless
    }

    /// Adds bursts to the round that has just been measured. `extent` has their largest size.
    pub async fn burst(&mut self, endpoint: &Endpoint, measured: &mut Measured, room: &mut Room, extent: (Look, u32)) {
        let Some(((turn, generation), shape)) = self.burst_request(endpoint).zip(Shape::after(measured)) else {
            measured.round.no_batch = Some(NoBatch::NoOverhead);
            return;
        };
        let mut sender = Sender::new(endpoint, &generation, &self.validator, shape, self.method.deadlines);
        let mut search = Search::new(&measured.round, generation.constraint(), shape);
        let send = async |arm, size| {
            if extent.0 != Look::Asked && is_full(&endpoint.read_load().await.load, &measured.round) {
                return (Burst::default(), Some(NoBatch::ServerBusy));
            }
            sender.send(arm, size).await
        };
        let found = search.run(send, room, &mut self.earlier_bursts, extent).await;
        let Search { bursts, bad, .. } = search;
        endpoint.close_idle_connections();
        measured.add_bursts(found, bursts, bad.as_deref());
        measured.round.time = Utc::now();
        if let Some(sample) = bad.iter().flatten().next() {
            let curl = || FailedRequest::Curl(sender.curl(sample.arm == Arm::Control).unwrap_or_default());
            measured.blame(sample, self.workload.line(turn).map_or_else(curl, FailedRequest::Line));
        }
        if self.workload.is_traffic() {
            measured.mask_fields = measured.mask_fields.take().map(FieldCosts::without_answer);
        }
        if let Some(error) = measured.burst_samples().find_map(|sample| sample.error.as_ref()) {
            endpoint.identity.learned.note(format!("{}: a request of a burst failed: {error}", self.series.workload));
        }
    }

    /// With its turn. Of a traffic file, always the same line: the masks of different constraints do not compare.
    fn burst_request(&self, endpoint: &Endpoint) -> Option<(u64, Generation)> {
        let turn = self.supported_turn(endpoint, 0).ok()?;
        let generation = self.generation_of(turn);
        let is_enforced = !self.tests_own_constraint() || self.own.is_applied(&generation) == Some(true);
        is_enforced.then_some((turn, generation))
    }
}

/// What a burst's plain requests ask.
fn plain(beside: &Generation) -> Generation {
    plain_beside_constraints().through(beside.api())
}
