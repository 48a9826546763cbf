//! The workers that a router lists, and lets a client choose among.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use super::{Failure, Member};
use crate::client::Link;
use crate::model::{Pin, Replica, Target};

const LONGEST_ID: usize = 200;

/// A read-only route, and how to find a model's workers in its reply.
type Router = (&'static str, fn(&Value, Option<&str>) -> Option<Workers>);
type Workers = Result<Vec<Pin>, &'static str>;

const ROUTERS: [Router; 2] = [("/engines", production_stack), ("/health", dynamo)];

pub async fn members(target: &Arc<Target>) -> Result<Vec<Member>, Failure> {
    let failure = |cause: String| Failure { cause, is_gone: false };
    let link = Link::open(Replica::only(target.clone()).into()).await.map_err(failure)?;
    for (route, read) in ROUTERS {
        let reply = link.json(route).await.map_err(|fault| failure(format!("{}: {fault}", target.url)))?;
        if let Some(pins) = read(&reply, target.model.as_deref()) {
            let pins = pins.map_err(|cause| failure(format!("{}: {cause}", target.url)))?;
            let member = |pin: Pin| Member { pin: Some(pin.clone()), ..Member::named(&link.tidy(pin.to_string())) };
            return Ok(pins.into_iter().map(member).collect());
        }
    }
    Err(failure(format!("{} lists no workers at /engines or /health, as production-stack and Dynamo do", target.url)))
}

fn production_stack(reply: &Value, model: Option<&str>) -> Option<Workers> {
    let serves = |engine: &&Value| {
        model.is_none_or(|model| engine["serving_models"].as_array().is_none_or(|all| all.iter().any(|of| of == model)))
    };
    let ids = reply.as_array()?.iter().filter(serves).filter_map(|engine| engine["engine_id"].as_str());
    Some(Ok(ids.filter(|id| id.len() <= LONGEST_ID).map(|id| Pin::Engine(id.into())).collect()))
}

/// A worker has an instance for each of its endpoints. One that only prefills cannot answer a request.
fn dynamo(reply: &Value, _: Option<&str>) -> Option<Workers> {
    let decodes = |of: &&Value| {
        of["endpoint"] == "generate" && !of["component"].as_str().is_some_and(|name| name.contains("prefill"))
    };
    let workers = reply["instances"].as_array()?.iter().filter(decodes);
    if BTreeSet::from_iter(workers.clone().map(|of| (of["namespace"].as_str(), of["component"].as_str()))).len() > 1 {
        return Some(Err("its workers are of several components, and it does not say which of them serve the model"));
    }
    Some(Ok(BTreeSet::from_iter(workers.filter_map(|of| of["instance_id"].as_u64()))
        .into_iter()
        .map(Pin::Worker)
        .collect()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_workers_that_can_answer_are_listed() {
        let engines = json!([{"engine_id": "a", "serving_models": ["m"]}, {"engine_id": "b", "serving_models": ["n"]}]);
        assert_eq!(production_stack(&engines, Some("m")), Some(Ok(vec![Pin::Engine("a".into())])));
        let instances = [("backend", "generate", 7), ("backend", "clear_kv_blocks", 7), ("prefill", "generate", 8)]
            .map(|(component, endpoint, id)| json!({"component": component, "endpoint": endpoint, "instance_id": id}));
        assert_eq!(dynamo(&json!({"instances": instances}), None), Some(Ok(vec![Pin::Worker(7)])));
        let two_models = ["a", "b"].map(|name| json!({"namespace": name, "endpoint": "generate", "instance_id": 1}));
        assert!(dynamo(&json!({"instances": two_models}), None).unwrap().is_err());
        assert_eq!((production_stack(&Value::Null, None), dynamo(&json!({"status": "ok"}), None)), (None, None));
    }
}
