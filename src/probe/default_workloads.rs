//! Chooses the default probe's workloads for a server.

use std::sync::Arc;

use crate::client::Endpoint;
use crate::model::{Arm, Deadlines, Fault, Generation, Outcome, Sample, SpeechGeneration, TextGeneration, Workload};
use crate::workload::{builtin, default_text};

/// JSON, regex and grammar, as far as the server's dialect has them; plain text if it has none;
/// and `tts` for a server that speaks. The fault is that of a server that cannot say yet.
pub async fn default_workloads(endpoint: &Endpoint, deadlines: Deadlines) -> Result<Vec<Arc<Workload>>, Fault> {
    let offered = |mut workloads: Vec<Arc<Workload>>| {
        workloads.retain(|workload| endpoint.prepare(workload.generation.clone(), Arm::Constrained).is_ok());
        workloads
    };
    let only = |name| offered(builtin(name).map(Arc::new).into_iter().collect());
    let speech = only("tts");
    // No listing says whether a model writes or speaks, so the server is tried with a word.
    let Some(written) =
        try_out(endpoint, Generation::Text(TextGeneration::new("Say hello.", None, 2)), deadlines).await
    else {
        return Ok(speech);
    };
    let refused = written.outcome == Outcome::Rejected || matches!(written.status, Some(500 | 501));
    if let Some(Generation::Speech(tts)) = speech.first().map(|workload| &workload.generation).filter(|_| refused) {
        let missing = |sample: &Sample| matches!(sample.status, Some(404 | 405 | 501));
        match try_out(
            endpoint,
            Generation::Speech(SpeechGeneration { text: "Hello.".into(), ..tts.clone() }),
            deadlines,
        )
        .await
        {
            Some(spoken) if spoken.is_ok() => return Ok(speech),
            Some(spoken) if missing(&written) && may_pass(&spoken) => return Err(Fault::of(spoken)),
            // A refused voice or format still shows that the route is there.
            Some(spoken) if missing(&written) && !missing(&spoken) => return Ok(speech),
            _ => {}
        }
    }
    if may_pass(&written) {
        return Err(Fault::of(written));
    }
    Ok(Some(offered(default_text())).filter(|constrained| !constrained.is_empty()).unwrap_or_else(|| only("text")))
}

/// Whether the failure is of the moment, and so says nothing of what the server offers.
fn may_pass(sample: &Sample) -> bool {
    matches!(sample.status, None | Some(401 | 403 | 408 | 429 | 500 | 502..))
}

async fn try_out(endpoint: &Endpoint, generation: Generation, deadlines: Deadlines) -> Option<Sample> {
    let request = endpoint.prepare(generation, Arm::Control).ok()?;
    Some(endpoint.sample(&request, deadlines).await)
}
