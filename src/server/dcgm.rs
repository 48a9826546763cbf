//! How busy a server's GPUs are, by a page of NVIDIA's DCGM exporter.

use std::collections::BTreeSet;

use crate::stats::mean;
use crate::wire::exposition::{Reading, Selector, readings};

/// The first that is present. The exporter's stock settings leave the first out.
/// `GPU_UTIL` is last because it is near 100 whenever any kernel runs, so it says little.
const METRICS: [&str; 3] = ["DCGM_FI_PROF_SM_ACTIVE", "DCGM_FI_PROF_GR_ENGINE_ACTIVE", "DCGM_FI_DEV_GPU_UTIL"];

/// From 0 to 1, or why the page does not say. `selector` is the user's, and may be empty.
pub fn gpu_ratio(page: &str, selector: &str) -> Result<f64, String> {
    let selector = Selector::parse(selector)?;
    let names = if selector.name.is_empty() { &METRICS[..] } else { &[selector.name] };
    let chosen = |name| readings(page, name).filter(|&gpu| selector.matches(gpu)).collect::<Vec<_>>();
    let found = names.iter().map(|&name| (name, chosen(name))).find(|(_, gpus)| !gpus.is_empty());
    let (name, mut gpus) = found.ok_or_else(|| format!("DCGM's page has no matching {}", names.join(" or ")))?;
    let pods: BTreeSet<_> = gpus.iter().filter_map(pod).collect();
    if pods.len() > 1 && !selector.has_labels() {
        return Err(r#"DCGM's page has the GPUs of several pods; choose with dcgm_metric = '{pod=~"NAME-.*"}'"#.into());
    }
    // The others are given to no pod.
    gpus.retain(|gpu| pods.is_empty() || pod(gpu).is_some());
    let whole = if name.ends_with("_UTIL") { 100.0 } else { 1.0 };
    let ratio = mean(gpus.iter().map(|gpu| gpu.value / whole)).filter(|ratio| (0.0..=1.0).contains(ratio));
    ratio.ok_or_else(|| format!("DCGM's {name} is not a share of the GPU's time"))
}

fn pod<'a>(gpu: &Reading<'a>) -> Option<(Option<&'a str>, &'a str)> {
    Some((gpu.label("namespace"), gpu.label("pod").or(gpu.label("pod_name")).filter(|pod| !pod.is_empty())?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_servers_own_gpus_count() {
        let page = |gpus: &[(&str, u32)]| -> String {
            gpus.iter().map(|(pod, busy)| format!("DCGM_FI_DEV_GPU_UTIL{{pod=\"{pod}\"}} {busy}\n")).collect()
        };
        assert_eq!(gpu_ratio(&page(&[("", 75), ("", 25)]), ""), Ok(0.5));
        assert_eq!(gpu_ratio(&page(&[("chat-0", 75), ("", 0)]), ""), Ok(0.75));
        let shared = page(&[("chat-0", 75), ("train-0", 25)]);
        assert!(gpu_ratio(&shared, "").unwrap_err().contains("several pods"));
        assert_eq!(gpu_ratio(&shared, r#"{pod=~"chat-.*"}"#), Ok(0.75));
        assert!(gpu_ratio(&shared, "DCGM_FI_PROF_SM_ACTIVE").unwrap_err().contains("no matching"));
    }
}
