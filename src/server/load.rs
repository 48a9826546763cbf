//! How busy a server is, by a page of its own metrics.

use std::collections::HashMap;

use super::Published;
use super::users::UserMetrics;
use crate::model::Load;
use crate::stats::mean;
use crate::wire::exposition::{Reading, readings};

/// A gauge beyond this is broken, as one that has wrapped round is.
const PLAUSIBLE: std::ops::Range<f64> = 0.0..1e9;
/// SGLang gives one share to two decimals.
const ROUNDING: f64 = 0.005;
/// Series that differ only in these are shards of one engine, and each counts the same requests.
const SHARD_LABELS: [&str; 6] = ["tp_rank", "pp_rank", "moe_ep_rank", "attn_tp_rank", "attn_cp_rank", "cp_rank"];

/// Where a server reports its load, and under which names.
pub struct LoadMetrics {
    /// `{model}` stands for the model's name.
    pub route: &'static str,
    pub running: &'static str,
    /// Added up.
    pub waiting: &'static [&'static str],
    /// The fullest counts. Where they differ only by rounding, the first does.
    pub kv_cache: &'static [&'static str],
    pub lag: GaugeLag,
    /// A counter of the CPU time of the processes that serve the API, which moves only every five seconds.
    pub slow_cpu: Option<&'static str>,
    /// A counter of the CPU time of the process that fills masks.
    pub scheduler_cpu: Option<&'static str>,
    pub users: Option<&'static UserMetrics>,
    pub settings: Option<Published>,
}

impl LoadMetrics {
    /// For the fields that a server does not have.
    pub const NONE: Self = Self {
        route: "",
        running: "",
        waiting: &[],
        kv_cache: &[],
        lag: GaugeLag::Seconds(0.0),
        slow_cpu: None,
        scheduler_cpu: None,
        users: None,
        settings: None,
    };
}

/// How old the gauges of requests may be.
#[derive(Clone, Copy)]
pub enum GaugeLag {
    Seconds(f64),
    Steps(f64),
}

/// Behind a gateway the page may be any server's, so every dialect's names are tried.
pub fn dialect_of(page: &str) -> Option<&'static LoadMetrics> {
    super::ALL.iter().filter_map(|backend| backend.load_metrics()).find(|names| total(page, names.running).is_some())
}

/// Each rank has a process of its own, so this is their mean.
pub fn scheduler_cpu_seconds(page: &str) -> Option<f64> {
    mean(readings(page, dialect_of(page)?.scheduler_cpu?).map(|reading| reading.value))
}

pub fn load_on(page: &str) -> Load {
    let load = |names: &LoadMetrics| {
        let share = |name: &&str| mean(readings(page, name).map(|of| of.value)).filter(|mean| PLAUSIBLE.contains(mean));
        let shares = Vec::from_iter(names.kv_cache.iter().filter_map(share));
        let fullest = shares.iter().copied().fold(0.0, f64::max);
        Load {
            running_requests: total(page, names.running),
            waiting_requests: names.waiting.iter().filter_map(|name| total(page, name)).reduce(|a, b| a + b),
            kv_cache_ratio: shares.into_iter().find(|share| fullest - share <= ROUNDING),
            ..Load::default()
        }
    };
    dialect_of(page).map(load).unwrap_or_default()
}

/// The lines of a page that are of one data-parallel rank.
pub fn of_rank(page: &str, rank: u32) -> String {
    let labels = ["engine", "dp_rank"].map(|name| ['{', ','].map(|before| format!("{before}{name}=\"{rank}\"")));
    page.split_inclusive('\n').filter(|line| labels.iter().flatten().any(|label| line.contains(label))).collect()
}

/// The sum over a metric's series, with nothing counted twice.
pub fn total(page: &str, name: &str) -> Option<f64> {
    // With priority scheduling, SGLang's series without a priority is the total of the others.
    let is_total = |reading: &Reading| reading.label("priority").is_none_or(str::is_empty);
    let has_totals = readings(page, name).any(|reading| is_total(&reading));
    let mut engines = HashMap::<Vec<_>, f64>::new();
    for reading in readings(page, name).filter(|reading| !has_totals || is_total(reading)) {
        let engine = reading.labels().filter(|(label, _)| !SHARD_LABELS.contains(label)).collect();
        engines.entry(engine).and_modify(|most| *most = most.max(reading.value)).or_insert(reading.value);
    }
    engines.into_values().reduce(|a, b| a + b).filter(|total| PLAUSIBLE.contains(total))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rank_has_its_own_load() {
        let page = "vllm:num_requests_running{engine=\"1\"} 2\nvllm:num_requests_running{engine=\"11\"} 3\n";
        assert_eq!([1, 2].map(|rank| load_on(&of_rank(page, rank)).running_requests), [Some(2.0), None]);
    }

    #[test]
    fn a_rounded_share_gives_way_to_the_exact_one_unless_another_pool_is_fuller() {
        for (rounded, exact, want) in [(0.0, 0.0003, 0.0003), (0.01, 0.006, 0.006), (0.8, 0.3, 0.8), (0.4, 0.0, 0.4)] {
            let page =
                format!("sglang:num_running_reqs 1\nsglang:token_usage {rounded}\nsglang:full_token_usage {exact}\n");
            assert_eq!(load_on(&page).kv_cache_ratio, Some(want));
        }
    }

    #[test]
    fn each_request_is_counted_once() {
        for series in [
            [r#"engine="0"} 2"#, r#"engine="1"} 3"#, r#"engine="2"} 1"#],
            [r#"priority=""} 6"#, r#"priority="0"} 4"#, r#"priority="9"} 2"#],
            [r#"priority="0"} 1"#, r#"priority="1"} 2"#, r#"priority="9"} 3"#],
            [r#"dp_rank="0",tp_rank="0"} 4"#, r#"dp_rank="0",tp_rank="1"} 4"#, r#"dp_rank="1",tp_rank="2"} 2"#],
        ] {
            for name in ["sglang:num_running_reqs", "sglang_num_running_reqs", "num_requests_running"] {
                let page = series.map(|rest| format!("{name}{{{rest}\n")).concat();
                assert_eq!(load_on(&page).running_requests, Some(6.0), "{page}");
            }
        }
    }
}
