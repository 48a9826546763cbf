//! Chooses the default probe's workloads for a server.

use std::sync::Arc;

use crate::client::Endpoint;
use crate::model::{
    Arm, BadAnswer, Deadlines, Fault, Generation, Outcome, Sample, SpeechGeneration, TextGeneration, Workload,
    WorkloadName,
};
use crate::server::is_self_hosted;
use crate::workload::{DEFAULT_OPEN, DEFAULT_TOOL, FOR_GATE, builtin, default_text};

/// JSON, regex, grammar and a tool call, as far as the server has them; plain text if it has none; and `tts` for a
/// server that speaks. What `had` names stays, so that its loss shows. The fault is that of a server that cannot say yet.
pub async fn default_workloads(
    endpoint: &Endpoint,
    deadlines: Deadlines,
    had: &[WorkloadName],
) -> Result<Vec<Arc<Workload>>, Fault> {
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
    let mut chosen = offered(default_text());
    for tool in only(DEFAULT_TOOL) {
        if had.contains(&tool.name) || takes_tools(endpoint, &tool, deadlines).await {
            chosen.push(tool);
        }
    }
    // A copied answer never takes the costly path of an engine that checks a token before it masks, and is too easy
    // for a draft model.
    let backend = endpoint.identity.backend;
    for open in only(DEFAULT_OPEN) {
        if had.contains(&open.name) || !backend.may_overlap_masks() || endpoint.look().await.speculates() != Some(false)
        {
            chosen.push(open);
        }
    }
    Ok(if chosen.is_empty() { only("text") } else { chosen })
}

/// A server without a tool parser refuses the request, or answers in words. A call that comes out wrong, or an error
/// that does not speak of tools, is a fault to watch.
async fn takes_tools(endpoint: &Endpoint, tool: &Workload, deadlines: Deadlines) -> bool {
    let Ok(sample) = endpoint.ask_unmeasured(tool.generation.clone(), Arm::Constrained, deadlines).await else {
        return false;
    };
    let takes = match sample.outcome {
        Outcome::Ok => sample.bad_answer != Some(BadAnswer::NoCall),
        Outcome::ServerError => !sample.found_no_server() && !sample.server_words().to_lowercase().contains("tool"),
        Outcome::Empty | Outcome::Incomplete | Outcome::Malformed => true,
        _ => false,
    };
    if !takes {
        let why = sample.error.as_deref().unwrap_or("it answered without a call");
        endpoint.identity.learned.note(format!("{} is not sent, because the server took no tool: {why}", tool.name));
    }
    takes
}

/// What the gate adds to the default workloads. An error says what goes untested, and why.
pub async fn gate_workloads(endpoint: &Endpoint, deadlines: Deadlines) -> Vec<Result<Arc<Workload>, String>> {
    let mut all = Vec::new();
    for (workload, tests) in FOR_GATE.iter().filter_map(|&(name, tests)| Some((builtin(name)?, tests))) {
        if !is_self_hosted(&endpoint.link.replica.target, endpoint.identity.backend) {
            all.push(Err(format!("{tests}: this may be a paid service; if it is your own, give --self-hosted")));
            continue;
        }
        let sample = endpoint.ask_unmeasured(workload.generation.clone(), Arm::Constrained, deadlines).await;
        let failure = match &sample {
            Err(cause) => Some(cause.0.clone()),
            Ok(sample) if sample.only_reasoned() => Some("the model reasoned until its token limit".into()),
            Ok(sample) => super::summary::failure(sample).map(|failure| failure.message),
        };
        if failure.is_none() && workload.generation.thinks() && sample.is_ok_and(|of| of.reasoning_tokens.is_none()) {
            all.push(Err("thinking: the old server's model does not think".into()));
        }
        all.push(failure.map_or(Ok(workload.into()), |why| Err(format!("{tests}: on the old server, {why}"))));
    }
    all
}

/// Whether the failure is of the moment, and so says nothing of what the server offers.
fn may_pass(sample: &Sample) -> bool {
    matches!(sample.status, None | Some(401 | 403 | 408 | 429 | 500 | 502..))
}

async fn try_out(endpoint: &Endpoint, generation: Generation, deadlines: Deadlines) -> Option<Sample> {
    let request = endpoint.prepare(generation, Arm::Control).ok()?;
    Some(endpoint.sample(&request, deadlines).await)
}
