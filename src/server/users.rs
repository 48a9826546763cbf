//! The counters of all requests on a server's page of metrics, and what tells its starts apart.

use chrono::DateTime;

use crate::model::{Run, Total, Totals, UserFigure, stable_hash};
use crate::wire::exposition::{Reading, readings};

/// Each engine's names. A histogram's has `_sum` and `_count` after it.
pub struct UserMetrics {
    pub ttft: &'static str,
    pub itl: &'static str,
    /// A counter of HTTP replies, and its labels of the route and of the status.
    pub replies: [&'static str; 3],
    /// A counter of requests that failed after their status was sent, and any label and value that mark them.
    pub failed_late: (&'static str, Option<(&'static str, &'static str)>),
    pub preemptions: &'static str,
    pub speculation: Speculation,
    /// A gauge that is another in each start.
    pub start: &'static str,
}

pub enum Speculation {
    /// Counters of accepted draft tokens and of drafts. Its ITL is then the time of a step.
    Drafts { accepted: &'static str, drafts: &'static str },
    /// Counters of finished requests' tokens and steps. Its ITL stays the time of a token.
    Steps { tokens: &'static str, steps: &'static str },
}

/// Since the server's start.
#[derive(Clone, Copy, Debug)]
pub struct Counters {
    pub totals: Totals,
    pub run: Run,
    pub speculates: bool,
    /// Its ITL is counted in steps that may hold several tokens.
    pub counts_steps: bool,
}

/// `None` unless the page is of an engine that counts these.
pub fn counters_on(page: &str) -> Option<Counters> {
    let names = super::load::dialect_of(page)?.users?;
    let sum_where = |name: &str, test: &dyn Fn(Reading<'_>) -> bool| {
        readings(page, name).filter(|&reading| test(reading)).map(|reading| reading.value).reduce(|a, b| a + b)
    };
    // A counter may be left out until it has counted something.
    let sum = |name: &str| sum_where(name, &|_| true).unwrap_or_default();
    let histogram = |name| Total { sum: sum(&format!("{name}_sum")), count: sum(&format!("{name}_count")) };
    let ([replies, route, status], (failed_late, mark)) = (names.replies, names.failed_late);
    let generates = |reading: Reading<'_>| {
        let is_generation = |route: &str| route.starts_with("/v1/") || route.starts_with("/generate");
        reading.label("method") == Some("POST") && reading.label(route).is_some_and(is_generation)
    };
    let is_error = |reading: Reading<'_>| reading.label(status).is_some_and(|status| status.starts_with(['4', '5']));
    let errors = [
        sum_where(replies, &|reading| generates(reading) && is_error(reading)),
        sum_where(failed_late, &|reading| mark.is_none_or(|(label, value)| reading.label(label) == Some(value))),
    ];
    let (steps, counts_steps) = match names.speculation {
        Speculation::Drafts { accepted, drafts } => {
            (Total { sum: sum(accepted) + sum(drafts), count: sum(drafts) }, true)
        }
        Speculation::Steps { tokens, steps } => (Total { sum: sum(tokens), count: sum(steps) }, false),
    };
    let (ttft, speculates) = (histogram(names.ttft), steps.count > 0.0);
    let totals = Totals::of(|figure| match figure {
        UserFigure::Ttft => ttft,
        UserFigure::Itl => histogram(names.itl),
        UserFigure::Errors => {
            Total { sum: errors.into_iter().flatten().sum(), count: sum_where(replies, &generates).unwrap_or_default() }
        }
        UserFigure::Preemptions => Total { sum: super::total(page, names.preemptions).unwrap_or_default(), ..ttft },
        UserFigure::TokensPerStep => steps,
    });
    let start = readings(page, names.start).map(|reading| reading.value).reduce(f64::max);
    let run = Run {
        id: start.map(|start| stable_hash(&[&start.to_string()])),
        started: start
            .filter(|_| names.start == START_TIME)
            .and_then(|start| DateTime::from_timestamp(start as i64, 0)),
        requests: ttft.count as u64,
    };
    Some(Counters { totals, run, speculates, counts_steps: counts_steps && speculates })
}

/// What Prometheus's client libraries call the time of a process's start.
pub const START_TIME: &str = "process_start_time_seconds";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_engines_counters_give_the_same_figures() {
        let vllm = r#"vllm:num_requests_running 1
            vllm:time_to_first_token_seconds_sum{engine="0"} 1
            vllm:time_to_first_token_seconds_sum{engine="1"} 1
            vllm:time_to_first_token_seconds_count 10
            vllm:inter_token_latency_seconds_sum 4e7
            vllm:inter_token_latency_seconds_count 2e9
            http_requests_total{handler="/v1/chat/completions",method="POST",status="2xx"} 8
            http_requests_total{handler="/v1/chat/completions",method="POST",status="5xx"} 2
            http_requests_total{handler="/v1/models",method="GET",status="4xx"} 50
            vllm:request_success_total{finished_reason="stop"} 7
            vllm:request_success_total{finished_reason="error"} 1
            vllm:num_preemptions_total 5
            vllm:spec_decode_num_drafts_total 100
            vllm:spec_decode_num_accepted_tokens_total 150"#;
        let sglang = r#"sglang:num_running_reqs 1
            sglang:time_to_first_token_seconds_sum 2
            sglang:time_to_first_token_seconds_count{is_streaming="true"} 4
            sglang:time_to_first_token_seconds_count{is_streaming="false"} 6
            sglang:inter_token_latency_seconds_sum 2
            sglang:inter_token_latency_seconds_count 100
            sglang:http_responses_total{endpoint="/generate",method="POST",status_code="200"} 8
            sglang:http_responses_total{endpoint="/v1/completions",method="POST",status_code="429"} 2
            sglang:http_responses_total{endpoint="/health",method="GET",status_code="503"} 50
            sglang:num_aborted_requests_total 1
            sglang:num_retracted_requests_total{tp_rank="0"} 5
            sglang:num_retracted_requests_total{tp_rank="1"} 5
            sglang:generation_tokens_total 250
            sglang:spec_verify_calls_total 100"#;
        for page in [vllm, sglang] {
            assert_eq!(
                counters_on(page).unwrap().totals.means(1.0).words().unwrap(),
                "TTFT 200 ms, ITL 20.0 ms, errors 30.0%, preemptions 50.0%, tokens a step 2.50"
            );
        }
        assert!(counters_on("llamacpp:requests_processing 1").is_none());
    }
}
