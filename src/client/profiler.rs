//! Switches a server's own profiler, for a benchmark that asks for it.

use std::time::Duration;

use super::Endpoint;
use crate::reply;
use crate::transport;

/// Stopping writes the trace, which takes minutes for a large model.
const PATIENCE: Duration = Duration::from_secs(30 * 60);

impl Endpoint {
    pub async fn switch_profiler(&self, on: bool) -> Result<(), String> {
        let url = self.link.replica.url.join(if on { "/start_profile" } else { "/stop_profile" });
        let post = self.link.client.post(url.expose().clone()).headers(self.link.credentials(
            self.identity.backend,
            crate::model::Api::Chat,
            None,
        ));
        let fault = match post.timeout(PATIENCE).send().await {
            Ok(response) if response.status().is_success() => return Ok(()),
            Ok(response) => reply::refusal(response.status().as_u16(), b""),
            Err(error) => transport::fault::from_reqwest(&error),
        };
        Err(format!("{url}: {}", self.link.tidy(fault.message)))
    }
}
