//! Chooses the default probe's workloads for a server.

use std::sync::Arc;

use super::{Endpoint, Fault, Judge};
use crate::model::{Arm, Ask, Deadlines, Outcome, Sample, SpeechAsk, TextAsk, Workload};
use crate::workload::{DEFAULT_TEXT, builtin};

/// JSON, regex and grammar, as far as the server's dialect has them; plain text if it has none;
/// and `tts` for a server that speaks. The fault is that of a server that cannot say yet.
pub async fn default_workloads(endpoint: &Endpoint, deadlines: Deadlines) -> Result<Vec<Arc<Workload>>, Fault> {
    let offered = |names: &[&str]| -> Vec<Arc<Workload>> {
        let workloads = names.iter().filter_map(|name| builtin(name));
        workloads
            .filter(|workload| endpoint.prepare(workload.ask.clone(), Arm::Constrained).is_ok())
            .map(Arc::new)
            .collect()
    };
    let speech = offered(&["tts"]);
    // No listing says whether a model writes or speaks, so the server is tried with a word.
    let Some(written) = try_out(endpoint, Ask::Text(TextAsk::new("Say hello.", None, 2)), deadlines).await else {
        return Ok(speech);
    };
    if let (Outcome::Rejected, Some(Ask::Speech(tts))) = (written.outcome, speech.first().map(|workload| &workload.ask))
    {
        let spoken =
            try_out(endpoint, Ask::Speech(SpeechAsk { text: "Hello.".into(), ..tts.clone() }), deadlines).await;
        // A refused voice or format still shows that the route is there.
        let missing = |sample: &Sample| matches!(sample.status, None | Some(404 | 405));
        if spoken.is_some_and(|spoken| spoken.is_ok() || missing(&written) && !missing(&spoken)) {
            return Ok(speech);
        }
    }
    if written.status.is_none() || matches!(written.status, Some(502..=504)) {
        return Err(Fault::new(written.outcome, written.error.unwrap_or_default()));
    }
    Ok(Some(offered(DEFAULT_TEXT)).filter(|constrained| !constrained.is_empty()).unwrap_or_else(|| offered(&["text"])))
}

async fn try_out(endpoint: &Endpoint, ask: Ask, deadlines: Deadlines) -> Option<Sample> {
    let request = endpoint.prepare(ask, Arm::Control).ok()?;
    Some(Judge::new(&request.ask).sample(endpoint.send(&request, deadlines).await).await)
}
