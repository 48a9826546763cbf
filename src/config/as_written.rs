//! Undoes what the layers of settings do to a file's values.

use serde_json::{Map, Value};

use super::raw::RawConfig;

/// Helm writes any number from a million on with an exponent. Below this, `1.0` is meant as a fraction.
const MIN_EXPONENT_FORM: f64 = 1e3;
const MAX_EXACT: f64 = 9e15;

/// Reads `2e+06` as the whole number that it is.
pub(super) fn whole_numbers(value: &mut figment::value::Value) {
    use figment::value::{Num, Value};
    match value {
        Value::Dict(_, table) => table.values_mut().for_each(whole_numbers),
        Value::Array(_, items) => items.iter_mut().for_each(whole_numbers),
        Value::Num(_, number) => {
            if let Num::F64(float) = *number
                && float.fract() == 0.0
                && (MIN_EXPONENT_FORM..MAX_EXACT).contains(&float)
            {
                *number = Num::U64(float as u64);
            }
        }
        _ => {}
    }
}

/// figment sorts keys, and a grammar follows the order of a schema's properties. `file` has them as they were written.
pub(super) fn restore_order(raw: &mut RawConfig, file: &Value) {
    for (name, workload) in &mut raw.workloads {
        let written = &file["workloads"][name];
        workload.tools.iter_mut().for_each(|tools| order(tools, &written["tools"]));
        workload.messages.iter_mut().for_each(|messages| order(messages, &written["messages"]));
        order_keys(&mut workload.extra_body, &written["extra_body"]);
    }
    for (name, target) in &mut raw.targets {
        order_keys(&mut target.extra_body, &file["targets"][name]["extra_body"]);
    }
}

/// Only the order of `properties` means anything. Any other stays sorted, since it is part of a baseline's digest.
fn order(value: &mut Value, written: &Value) {
    match value {
        Value::Array(items) => items.iter_mut().enumerate().for_each(|(at, item)| order(item, &written[at])),
        Value::Object(object) => order_keys(object, written),
        _ => {}
    }
}

fn order_keys(object: &mut Map<String, Value>, written: &Value) {
    if let (Some(Value::Object(properties)), Some(wanted)) =
        (object.get_mut("properties"), written["properties"].as_object())
    {
        let mut others = std::mem::take(properties);
        properties.extend(wanted.keys().filter_map(|key| others.swap_remove_entry(key)));
        properties.append(&mut others);
    }
    object.iter_mut().for_each(|(key, value)| order(value, &written[key]));
}
