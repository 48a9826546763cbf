//! Brings a stored series of format 1 or 2 up to format 3.
//!
//! They kept two baselines of a signal, with the load and without, each as bins over the logarithms of the loads.

use serde::Deserialize;
use serde_json::{Error, Value, from_value, json};

use crate::judge::{Fit, Observation, Past, TUNING};
use crate::signal::{LoadKind, Loads, MAX_LOAD, Scale, Signal};

#[derive(Deserialize)]
struct OldBaseline {
    blind: Option<OldCurve>,
    by_load: Option<OldCurve>,
    recent: Vec<OldPoint>,
    barred: usize,
}

#[derive(Deserialize)]
struct OldCurve {
    curve: Vec<OldBin>,
    /// Of the residuals: their count, their squares, and their products with the level before.
    moments: (f64, f64, f64),
    rounds: f64,
    seconds: f64,
}

/// Count, first load, value, second load.
#[derive(Deserialize)]
struct OldBin(f64, f64, f64, #[serde(default)] f64);

/// Requests, value, residual, second load, error.
#[derive(Deserialize)]
struct OldPoint(Option<f64>, f64, f64, #[serde(default)] f64, #[serde(default)] f64);

/// A revision's figure in its own unit, after its two loads.
#[derive(Deserialize)]
struct OldMoments {
    rounds: f64,
    weight: f64,
    mean: [f64; 3],
    products: [[f64; 3]; 3],
}

/// What it takes to turn a series' stored loads back into requests and speeds.
#[derive(Clone, Copy)]
struct Scales {
    anchor: Option<f64>,
    /// Of its usual traffic.
    waiting: f64,
    max_running: f64,
}

/// An overhead's second load was this many times the control's distance from the series' anchor.
const CONTROL_STRETCH: f64 = 10.0;

pub fn to_format_3(mut saved: Value) -> Result<Value, Error> {
    saved.get_mut("series").into_iter().try_for_each(series)?;
    Ok(saved)
}

fn items<'a>(of: &'a mut Value, key: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    of.get_mut(key).and_then(Value::as_array_mut).into_iter().flatten()
}

fn series(old: &mut Value) -> Result<(), Error> {
    items(old, "earlier").try_for_each(series)?;
    old.pointer_mut("/before_acceptance/1").into_iter().try_for_each(series)?;
    items(old, "revisions").try_for_each(revision)?;
    let (usual, is_inherited) = (&old["traffic"]["usual"], old["inherited"] == true);
    let [mean, variance, waiting] = ["mean", "variance", "waiting"].map(|key| usual[key].as_f64().unwrap_or_default());
    let scales =
        Scales { anchor: old["anchor"].as_f64(), waiting, max_running: (mean + 2.0 * variance.sqrt()).exp_m1() };
    let own_levels: Option<Vec<(Signal, f64)>> = from_value(old["own_level"]["shifts"].clone())?;
    for watch in items(old, "watches") {
        let (signal, mut state): (Signal, serde_json::Map<String, Value>) = from_value(watch.take())?;
        let machine = own_levels.iter().flatten().find(|(of, _)| *of == signal && !is_inherited).map(|(_, by)| *by);
        let old: OldBaseline = from_value(state.shift_remove("baseline").unwrap_or_default())?;
        let fit = fit(signal, &old, scales, machine);
        let fit = fit.map(|fit| if is_inherited { fit.for_another_machine(signal) } else { fit });
        let point = |&OldPoint(requests, value, residual, second, error)| {
            json!([value, residual, error, loads(signal, requests, second, scales)])
        };
        let recent = Vec::from_iter(old.recent.iter().map(point));
        state.insert("baseline".into(), json!({"fit": fit, "recent": recent, "barred": old.barred}));
        *watch = json!([signal, state]);
        // Of the three tests, the second had the reference value that is left.
        watch.pointer_mut("/1/state/calm/worse").into_iter().for_each(|tests| *tests = tests[1].clone());
    }
    let lacks_digest = old["setup"].as_str().is_some_and(|setup| !setup.is_empty() && !setup.contains('-'));
    old.as_object_mut().map(|fields| fields.insert("lacks_traffic_digest".into(), lacks_digest.into()));
    Ok(())
}

fn loads(signal: Signal, requests: Option<f64>, second: f64, scales: Scales) -> Loads {
    let running = requests.map(f64::exp_m1);
    let loads = match signal.traits().load {
        LoadKind::Control | LoadKind::ControlAndBatch if signal.traits().scale == Scale::Overhead => {
            [scales.anchor.map(|anchor| (-anchor - second / CONTROL_STRETCH).exp()), None, None]
        }
        LoadKind::None | LoadKind::Control | LoadKind::ControlAndBatch => Loads::default(),
        LoadKind::Batch => [running, running.map(|_| second.exp_m1()), None],
        LoadKind::Running => [running, None, None],
        LoadKind::Queue => {
            // It was (1 + running) × (1 + waiting). What is beyond the usual running requests was a queue.
            let product = requests.map(f64::exp);
            let running = product.map(|all| (all / (1.0 + scales.waiting) - 1.0).min(scales.max_running).max(0.0));
            [running, product.zip(running).map(|(all, running)| all / (1.0 + running) - 1.0), None]
        }
    };
    loads.map(|load| load.map(|load| load.clamp(0.0, MAX_LOAD)))
}

fn fit(signal: Signal, old: &OldBaseline, scales: Scales, machine: Option<f64>) -> Option<Fit> {
    let by_load = old.by_load.as_ref().filter(|_| signal.follows_traffic());
    let OldCurve { curve, moments: (count, squares, products), rounds, seconds } = by_load.or(old.blind.as_ref())?;
    let point = |&OldBin(count, first, value, second)| {
        let loads = if by_load.is_some() {
            loads(signal, Some(first), second, scales)
        } else {
            loads(signal, None, first, scales)
        };
        (count, Observation { value, loads, error: 0.0 })
    };
    let drift_variance = (products / count).max(0.0);
    Some(Fit::of_past(&Past {
        points: curve.iter().map(point).collect(),
        rounds: *rounds,
        seconds: *seconds,
        noise_variance: (squares / count - drift_variance).max(0.0),
        drift_variance,
        machine,
    }))
}

fn revision(old: &mut Value) -> Result<(), Error> {
    let speed = if old["kind"] == "tts" { Signal::Rtf } else { Signal::Step };
    let is_load_known = old["is_load_known"] == true;
    let mut fits = std::collections::BTreeMap::new();
    for (key, signal) in [("speed", speed), ("overhead", Signal::StepOverhead)] {
        let OldMoments { rounds, weight, mean, products } = from_value(old[key].clone())?;
        // Two points, a standard deviation of the first load to either side, keep the means and the slope along it.
        let deviation = (products[0][0] * weight).sqrt().max(f64::MIN_POSITIVE);
        let point = |side: f64| {
            let [first, second, value] = [0, 1, 2].map(|at| (mean[at] + side * products[0][at] / deviation).max(0.0));
            let loads = match signal {
                Signal::StepOverhead => [Some(first.recip().min(MAX_LOAD)), None, None],
                _ if is_load_known => [Some(first), Some(second).filter(|_| signal == Signal::Step), None],
                _ => Loads::default(),
            };
            (rounds / 2.0, Observation { value: value.ln(), loads, error: 0.0 })
        };
        let explained = (products[0][2] / deviation).powi(2);
        let noise_variance = ((products[2][2] / weight - explained) / mean[2].powi(2)).max(TUNING.misfit.powi(2));
        let points = Vec::from([-1.0, 1.0].map(point));
        let is_finite =
            |(_, at): &(f64, Observation)| at.loads.iter().flatten().chain([&at.value]).all(|of| of.is_finite());
        if rounds >= 1.0 && points.iter().all(is_finite) {
            let past = Past { points, rounds, seconds: 0.0, noise_variance, drift_variance: 0.0, machine: None };
            fits.insert(signal, Fit::of_past(&past));
        }
    }
    old.as_object_mut().map(|fields| fields.insert("fits".into(), json!(fits)));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn running_and_waiting_requests_are_told_apart() {
        let scales = Scales { anchor: None, waiting: 2.0, max_running: 30.0 };
        for [running, waiting] in [[20.0_f64, 2.0], [30.0, 50.0]] {
            let found = loads(Signal::Ttft, Some(running.ln_1p() + waiting.ln_1p()), 0.0, scales);
            assert_eq!(found.map(|load| load.map(f64::round)), [Some(running), Some(waiting), None]);
        }
    }

    #[test]
    fn a_revision_keeps_its_level_and_its_slope() {
        // 10 and 20 requests took 16 and 18 ms.
        let products = [[2500.0, 0.0, 0.5], [0.0; 3], [0.5, 0.0, 1e-4]];
        let speed = json!({"rounds": 100.0, "weight": 100.0, "mean": [15.0, 0.0, 0.017], "products": products});
        let none = json!({"rounds": 0.0, "weight": 0.0, "mean": [0.0, 0.0, 0.0], "products": vec![[0.0; 3]; 3]});
        let mut old = json!({"kind": "json", "is_load_known": true, "speed": speed, "overhead": none});
        revision(&mut old).unwrap();
        let fit: Fit = from_value(old["fits"]["step"].take()).unwrap();
        let step = fit.predict(Signal::Step, [Some(20.0), Some(0.0), None]).value.exp();
        assert!((step / 0.018 - 1.0).abs() < 0.005 && old["fits"].get("step_overhead").is_none(), "{step}");
    }
}
