//! A round as a flat row. The CSV file and the store's table have the same columns.

use crate::model::{Arm, ArmSummary, Failure, Outcome, Overhead, Round, Seconds, TokensPerSecond};

/// A column besides the time and the series.
pub struct Column {
    pub name: &'static str,
    pub access: Access,
}

/// How a column is read from a round, and put into one.
pub enum Access {
    Number(Range, fn(&Round) -> Option<f64>, fn(&mut Round, f64)),
    Count(fn(&Round) -> Option<u32>, fn(&mut Round, u32)),
    Flag(fn(&Round) -> Option<bool>, fn(&mut Round, bool)),
    Text(fn(&Round) -> Option<&str>, fn(&mut Round, &str) -> Result<(), String>),
}

/// The values that a measurement can have.
#[derive(Clone, Copy)]
pub enum Range {
    Any,
    NotNegative,
    Speed,
}

impl Range {
    pub fn check(self, value: f64) -> Result<f64, &'static str> {
        match self {
            _ if !value.is_finite() || value.abs() > 1e15 => Err("is too large to be a measurement"),
            Self::NotNegative if value < 0.0 => Err("is negative; leave out what was not measured"),
            Self::Speed if value < 1e-9 => Err("is not a speed above zero; leave out what was not measured"),
            _ => Ok(value),
        }
    }
}

/// The figures of the shortest recorded form come first, and are this many.
pub const BASIC: usize = 5;

/// An optional number at `path`, which may lie in an optional `part` and may have a `unit`.
macro_rules! number {
    ($name:literal, $range:ident, $part:ident ? $field:ident $(, $unit:ident)?) => {
        Column { name: $name, access: Access::Number(
            Range::$range,
            |round| round.$part.as_ref()?.$field $(.map(|$unit(value)| value))?,
            |round, value| round.$part.get_or_insert_default().$field = Some(value) $(.map($unit))?,
        ) }
    };
    ($name:literal, $range:ident, $($path:ident).+ $(, $unit:ident)?) => {
        Column { name: $name, access: Access::Number(
            Range::$range,
            |round| round.$($path).+ $(.map(|$unit(value)| value))?,
            |round, value| round.$($path).+ = Some(value) $(.map($unit))?,
        ) }
    };
}

macro_rules! count {
    (control $field:ident) => {
        Column {
            name: concat!("control_", stringify!($field)),
            access: Access::Count(
                |round| counted(&round.control, round.control.$field),
                |round, count| round.control.$field = count,
            ),
        }
    };
    (constrained $field:ident) => {
        Column {
            name: concat!("constrained_", stringify!($field)),
            access: Access::Count(
                |round| round.constrained.as_ref().and_then(|arm| counted(arm, arm.$field)),
                |round, count| round.constrained.get_or_insert_default().$field = count,
            ),
        }
    };
}

macro_rules! text {
    ($name:literal, $get:expr, |$round:ident, $text:ident| $set:expr) => {
        Column {
            name: $name,
            access: Access::Text($get, |$round, $text| {
                $set;
                Ok(())
            }),
        }
    };
}

/// A new column goes at the end, with a migration that adds it to the store.
pub static COLUMNS: &[Column] = &[
    number!("control_tokens_per_second", Speed, control.tokens_per_second, TokensPerSecond),
    number!("constrained_tokens_per_second", Speed, constrained ? tokens_per_second, TokensPerSecond),
    number!("control_ttft_seconds", NotNegative, control.ttft, Seconds),
    number!("constrained_ttft_seconds", NotNegative, constrained ? ttft, Seconds),
    number!("running_requests", NotNegative, load.running_requests),
    number!("rtf", NotNegative, speech ? rtf),
    Column {
        name: "overhead_ratio",
        access: Access::Number(Range::Any, |round| Some(round.overhead?.ratio), |round, v| overhead(round).ratio = v),
    },
    Column {
        name: "overhead_seconds_per_token",
        access: Access::Number(
            Range::Any,
            |round| Some(round.overhead?.per_token.0),
            |round, value| overhead(round).per_token = Seconds(value),
        ),
    },
    text!("no_overhead", |round| Some(round.no_overhead?.as_str()), |round, text| round.no_overhead =
        Some(text.parse()?)),
    Column {
        name: "enforced",
        access: Access::Flag(|round| round.enforced, |round, flag| round.enforced = Some(flag)),
    },
    Column {
        name: "discarded",
        access: Access::Flag(|round| Some(round.discarded), |round, flag| round.discarded = flag),
    },
    text!("setup", |round| Some(&round.setup), |round, text| round.setup = text.into()),
    text!("server_version", |round| round.server_version.as_deref(), |round, text| round.server_version =
        Some(text.into())),
    count!(control requests),
    count!(control ok),
    count!(control good),
    count!(control violated),
    count!(control timeouts_before_output),
    count!(control timeouts_during_output),
    number!("control_goodput_requests_per_second", Any, control.goodput_requests_per_second),
    number!("control_slowing_ratio", Any, control.slowing_ratio),
    number!("control_longest_stall_seconds", Any, control.longest_stall, Seconds),
    count!(constrained requests),
    count!(constrained ok),
    count!(constrained good),
    count!(constrained violated),
    count!(constrained timeouts_before_output),
    count!(constrained timeouts_during_output),
    number!("constrained_goodput_requests_per_second", Any, constrained ? goodput_requests_per_second),
    number!("constrained_slowing_ratio", Any, constrained ? slowing_ratio),
    number!("constrained_longest_stall_seconds", Any, constrained ? longest_stall, Seconds),
    number!("compile_seconds", Any, costs.compile, Seconds),
    number!("interference_ratio", Any, costs.interference_ratio),
    number!("token_expansion_ratio", Any, costs.token_expansion_ratio),
    number!("underrun_seconds", Any, speech ? underrun, Seconds),
    number!("silence_ratio", Any, speech ? silence_ratio),
    number!("audio_seconds_per_character", Any, speech ? audio_per_character, Seconds),
    number!("waiting_requests", Any, load.waiting_requests),
    number!("kv_cache_ratio", Any, load.kv_cache_ratio),
    number!("cpu_cores", Any, load.cpu_cores),
    number!("gpu_ratio", Any, load.gpu_ratio),
    number!("prober_lag_seconds", Any, prober_lag, Seconds),
    text!("failure_arm", |round| Some(round.failure.as_ref()?.arm.as_str()), |round, text| failure(round).arm =
        text.parse()?),
    text!("failure_outcome", |round| Some(round.failure.as_ref()?.outcome.as_str()), |round, text| failure(round)
        .outcome =
        text.parse()?),
    text!("failure_message", |round| Some(&round.failure.as_ref()?.message), |round, text| failure(round).message =
        text.into()),
    text!("failure_request_id", |round| round.failure.as_ref()?.request_id.as_deref(), |round, text| failure(round)
        .request_id =
        Some(text.into())),
];

/// An arm without requests came from a file that did not count them, so its counts are unknown.
fn counted(arm: &ArmSummary, count: u32) -> Option<u32> {
    (arm.requests > 0 || count > 0).then_some(count)
}

fn failure(round: &mut Round) -> &mut Failure {
    let blank = || Failure { arm: Arm::Control, outcome: Outcome::Ok, message: String::new(), request_id: None };
    round.failure.get_or_insert_with(blank)
}

fn overhead(round: &mut Round) -> &mut Overhead {
    round.overhead.get_or_insert(Overhead { ratio: f64::NAN, per_token: Seconds(f64::NAN) })
}

/// For a name in a file of rounds. The error follows the name in a sentence.
pub fn check_name(name: &str) -> Result<(), String> {
    const LONGEST: usize = 512;
    if name.len() > LONGEST {
        return Err(format!("is longer than the limit of {LONGEST} bytes"));
    }
    if name.contains(char::is_control) {
        return Err("holds a control character, such as a tab, a line break or a colour code; remove it".into());
    }
    Ok(())
}

/// Works out the overhead from the two speeds, where a row did not give the whole of it.
pub fn complete_overhead(round: &mut Round) {
    if round.overhead.is_none_or(|given| given.ratio.is_nan() || given.per_token.0.is_nan()) {
        let constrained = round.constrained.as_ref().and_then(|arm| arm.tokens_per_second);
        let speeds = round.control.tokens_per_second.zip(constrained).filter(|_| round.no_overhead.is_none());
        round.overhead = speeds.map(|(control, constrained)| Overhead::between(control, constrained));
    }
}

/// A round with every field set, each to a value of its own.
#[cfg(test)]
pub fn full_round(time: chrono::DateTime<chrono::Utc>, target: &str) -> Round {
    use crate::model::{Costs, Kind, Load, NoOverhead, Series, SpeechSummary};
    // No `..Default::default()`: a new field must fail to compile here until it has a column.
    let arm = |n: u32| ArmSummary {
        requests: n + 9,
        ok: n + 8,
        good: n + 7,
        violated: n + 3,
        timeouts_before_output: n + 2,
        timeouts_during_output: n + 1,
        ttft: Some(Seconds(0.1 + f64::from(n))),
        tokens_per_second: Some(TokensPerSecond(100.0 / 3.0 + f64::from(n))),
        goodput_requests_per_second: Some(0.2 + f64::from(n)),
        slowing_ratio: Some(0.3 + f64::from(n)),
        longest_stall: Some(Seconds(0.4 + f64::from(n))),
    };
    Round {
        time,
        series: Series {
            target: target.into(),
            replica: "10.0.0.1:8000".into(),
            probe: "none".into(),
            workload: "order".into(),
            kind: Kind::Regex,
        },
        setup: "00c0ffee00c0ffee".into(),
        server_version: Some("0.11.2".into()),
        control: arm(0),
        constrained: Some(arm(10)),
        overhead: Some(Overhead { ratio: -0.3, per_token: Seconds(-1e-7) }),
        no_overhead: Some(NoOverhead::Violated),
        enforced: Some(false),
        costs: Costs { compile: Some(Seconds(-0.5)), interference_ratio: Some(0.6), token_expansion_ratio: Some(0.7) },
        speech: Some(SpeechSummary {
            rtf: Some(0.8),
            underrun: Some(Seconds(0.9)),
            silence_ratio: Some(0.11),
            audio_per_character: Some(Seconds(0.12)),
        }),
        load: Load {
            running_requests: Some(13.0),
            waiting_requests: Some(14.0),
            kv_cache_ratio: Some(0.15),
            cpu_cores: Some(1.625),
            gpu_ratio: Some(0.17),
        },
        prober_lag: Some(Seconds(0.018)),
        discarded: true,
        failure: Some(Failure {
            arm: Arm::Constrained,
            outcome: Outcome::Timeout,
            message: "=1+1, \"é\";@x\nnext".into(),
            request_id: Some("-7".into()),
        }),
    }
}
