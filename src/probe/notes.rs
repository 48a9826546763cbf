//! What a user should be told about a workload on a server, besides its figures.

use super::Rounds;
use crate::client::Endpoint;
use crate::model::{Purpose, Sample, one_line};
use crate::server;

const SENT_TWICE: &str =
    "the server sends some output twice; it is counted once here, but ordinary clients will show it twice";

impl Rounds {
    pub(super) fn take_notes(&self, endpoint: &Endpoint, samples: &[Sample]) {
        let (identity, name) = (&endpoint.identity, &self.series.workload);
        if samples.iter().any(|sample| sample.sent_twice) {
            identity.learned.note(SENT_TWICE.into());
        }
        let mut answered =
            samples.iter().filter(|sample| sample.purpose == Purpose::Measure && sample.is_ok()).peekable();
        if self.workload.generation.thinks()
            && answered.peek().is_some()
            && answered.all(|sample| sample.reasoning_tokens.is_none())
        {
            identity.learned.note(format!("{name}: thinking is turned on, but the replies show none"));
        }
        if self.count == 0 && !self.is_builtin {
            let caveats = server::caveats(identity.backend, &endpoint.link.replica.target, &self.workload.generation);
            caveats.into_iter().for_each(|caveat| identity.learned.note(format!("{name}: {}", one_line(&caveat))));
        }
        if let unenforced @ [_, ..] = &self.unenforced()[..] {
            identity.learned.note(format!("{name}: the server does not enforce {}", unenforced.join(", ")));
        }
    }
}
