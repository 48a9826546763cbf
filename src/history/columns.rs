//! A round as a flat row. The CSV file and the store's table have the same columns.

use std::sync::LazyLock;

use crate::model::{Arm, ArmSummary, Failure, Figure, Outcome, Overhead, Round};

/// A column besides the time and the series.
pub struct Column {
    pub name: String,
    pub access: Access,
}

/// How a column is read from a round, and put into one.
pub enum Access {
    Number(&'static Figure, Arm),
    Count(fn(&Round) -> Option<u32>, fn(&mut Round, u32)),
    Flag(fn(&Round) -> Option<bool>, fn(&mut Round, bool)),
    Text(fn(&Round) -> Option<&str>, fn(&mut Round, &str) -> Result<(), String>),
}

/// The figures of the shortest recorded form come first, and are this many.
pub const BASIC: usize = 5;

macro_rules! text {
    ($name:literal, $get:expr, |$round:ident, $text:ident| $set:expr) => {
        Column {
            name: $name.into(),
            access: Access::Text($get, |$round, $text| {
                $set;
                Ok(())
            }),
        }
    };
}

/// Programs read the CSV by position too, so a figure that has no fixed place goes at the end.
pub static COLUMNS: LazyLock<Vec<Column>> = LazyLock::new(|| {
    let mut columns = in_fixed_places();
    // Its place among the figures is that of its chart.
    let figures =
        Figure::ALL.iter().filter(|&&figure| figure != Figure::BATCH_OVERHEAD).chain([&Figure::BATCH_OVERHEAD]);
    for column in figures.flat_map(|figure| Arm::ALL.iter().map(|&arm| number(figure, arm))) {
        if columns.iter().all(|placed| placed.name != column.name) {
            columns.push(column);
        }
    }
    columns
        .push(text!("no_batch", |round| Some(round.no_batch?.as_str()), |round, text| round.no_batch =
            Some(text.parse()?)));
    columns.extend([
        text!("answering_model", |round| round.answering_model.as_deref(), |round, text| round.answering_model =
            Some(text.into())),
        text!("fingerprint", |round| round.fingerprint.as_deref(), |round, text| round.fingerprint = Some(text.into())),
    ]);
    columns
});

fn number(figure: &'static Figure, arm: Arm) -> Column {
    let name = if figure.is_of_each_arm() { format!("{arm}_{}", figure.column) } else { figure.column.to_owned() };
    Column { name, access: Access::Number(figure, arm) }
}

macro_rules! count {
    (control $field:ident) => {
        Column {
            name: concat!("control_", stringify!($field)).into(),
            access: Access::Count(
                |round| counted(&round.control, round.control.$field),
                |round, count| round.control.$field = count,
            ),
        }
    };
    (constrained $field:ident) => {
        Column {
            name: concat!("constrained_", stringify!($field)).into(),
            access: Access::Count(
                |round| round.constrained.as_ref().and_then(|arm| counted(arm, arm.$field)),
                |round, count| round.constrained.get_or_insert_default().$field = count,
            ),
        }
    };
}

fn in_fixed_places() -> Vec<Column> {
    let (control, constrained) = (|figure| number(figure, Arm::Control), |figure| number(figure, Arm::Constrained));
    let of_round = control;
    vec![
        control(Figure::SPEED),
        constrained(Figure::SPEED),
        control(Figure::TTFT),
        constrained(Figure::TTFT),
        of_round(Figure::RUNNING),
        of_round(Figure::RTF),
        of_round(Figure::OVERHEAD),
        of_round(Figure::OVERHEAD_TIME),
        text!("no_overhead", |round| Some(round.no_overhead?.as_str()), |round, text| round.no_overhead =
            Some(text.parse()?)),
        Column {
            name: "enforced".into(),
            access: Access::Flag(|round| round.enforced, |round, flag| round.enforced = Some(flag)),
        },
        Column {
            name: "discarded".into(),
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
        control(Figure::GOODPUT),
        control(Figure::SLOWING),
        control(Figure::LONGEST_STALL),
        count!(constrained requests),
        count!(constrained ok),
        count!(constrained good),
        count!(constrained violated),
        count!(constrained timeouts_before_output),
        count!(constrained timeouts_during_output),
        constrained(Figure::GOODPUT),
        constrained(Figure::SLOWING),
        constrained(Figure::LONGEST_STALL),
        of_round(Figure::COMPILE),
        of_round(Figure::INTERFERENCE),
        of_round(Figure::TOKEN_EXPANSION),
        of_round(Figure::UNDERRUN),
        of_round(Figure::SILENCE),
        of_round(Figure::AUDIO_LENGTH),
        of_round(Figure::WAITING),
        of_round(Figure::KV_CACHE),
        of_round(Figure::CPU),
        of_round(Figure::GPU),
        of_round(Figure::PROBER_LAG),
        text!("failure_arm", |round| Some(round.failure.as_ref()?.arm.as_str()), |round, text| failure(round).arm =
            text.parse()?),
        text!("failure_outcome", |round| Some(round.failure.as_ref()?.outcome.as_str()), |round, text| failure(
            round
        )
        .outcome =
            text.parse()?),
        text!("failure_message", |round| Some(&round.failure.as_ref()?.message), |round, text| failure(round)
            .message =
            text.into()),
        text!("failure_request_id", |round| round.failure.as_ref()?.request_id.as_deref(), |round, text| failure(
            round
        )
        .request_id =
            Some(text.into())),
        text!("answered_by", |round| round.answered_by.as_deref(), |round, text| round.answered_by = Some(text.into())),
        text!("model", |round| round.model.as_deref(), |round, text| round.model = Some(text.into())),
        text!("revision", |round| round.revision.as_deref(), |round, text| round.revision = Some(text.into())),
    ]
}

/// An arm without requests came from a file that did not count them, so its counts are unknown.
fn counted(arm: &ArmSummary, count: u32) -> Option<u32> {
    (arm.requests > 0 || count > 0).then_some(count)
}

fn failure(round: &mut Round) -> &mut Failure {
    let blank = || Failure { arm: Arm::Control, outcome: Outcome::Ok, message: String::new(), request_id: None };
    round.failure.get_or_insert_with(blank)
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

/// Works out the overhead from the two arms, where a row did not give the whole of it. A burst's cannot be.
pub fn complete_overhead(round: &mut Round) {
    round.batch.take_if(|batch| batch.size == 0 || batch.overhead_ratio.is_nan());
    if round.overhead.is_none_or(|given| given.ratio.is_nan() || given.per_token.0.is_nan()) {
        let is_plausible = |overhead: &Overhead| Figure::OVERHEAD.check(overhead.ratio).is_ok();
        round.overhead = round.overhead_of_arms().filter(is_plausible).filter(|_| round.no_overhead.is_none());
    }
}

/// A round with every field set, each to a value of its own.
#[cfg(test)]
pub fn full_round(time: chrono::DateTime<chrono::Utc>, target: &str) -> Round {
    use crate::model::{
        Answers, Batch, Costs, Kind, Load, LongPrompt, NoBatch, NoOverhead, Seconds, Series, SpeechSummary,
        TokensPerSecond, Users,
    };
    // No `..Default::default()`: a new field must fail to compile here until it has a column.
    let arm = |n: u32| ArmSummary {
        requests: n + 9,
        ok: n + 8,
        good: n + 7,
        violated: n + 3,
        timeouts_before_output: n + 2,
        timeouts_during_output: n + 1,
        errors: Some(f64::from(n + 4)),
        ttft: Some(Seconds(0.1 + f64::from(n))),
        first_answer: Some(Seconds(0.15 + f64::from(n))),
        reasoning_tokens: Some(30.5 + f64::from(n)),
        tokens_per_second: Some(TokensPerSecond(100.0 / 3.0 + f64::from(n))),
        step: Some(Seconds(0.021 + f64::from(n))),
        step_error_ratio: Some(0.022 + f64::from(n)),
        stall_ratio: Some(0.023 + f64::from(n)),
        goodput_requests_per_second: Some(0.2 + f64::from(n)),
        slowing_ratio: Some(0.3 + f64::from(n)),
        longest_stall: Some(Seconds(0.4 + f64::from(n))),
    };
    Round {
        time,
        answered_by: Some("deployment 007".into()),
        series: Series {
            target: target.into(),
            replica: "10.0.0.1:8000".into(),
            probe: "none".into(),
            workload: "order".into(),
            kind: Kind::Regex,
        },
        setup: "00c0ffee00c0ffee".into(),
        requests_digest: None,
        is_of_sidecar: false,
        keywords: Default::default(),
        model: Some("org/model-8b".into()),
        revision: Some("7d9f".into()),
        server_version: Some("0.11.2".into()),
        answering_model: Some("org/model-8b-v2".into()),
        fingerprint: Some("fp_44709d".into()),
        prompt_tokens: Some(131.0),
        tokens_per_step: Some(2.7),
        longest_silence: Some(Seconds(1.9)),
        control: arm(0),
        constrained: Some(arm(10)),
        overhead: Some(Overhead { ratio: -0.3, per_token: Seconds(-1e-7) }),
        no_overhead: Some(NoOverhead::Violated),
        batch: Some(Batch {
            size: 32,
            overhead_ratio: 0.47,
            error_ratio: Some(0.048),
            control_step: Some(Seconds(0.0181)),
            mask: Some(Seconds(0.00106)),
            mask_at_most: Some(Seconds(0.00116)),
            headroom: Some(16),
        }),
        no_batch: Some(NoBatch::ServerBusy),
        batch_bad_answers: Some(2.0),
        word_errors: None,
        trace_id: None,
        enforced: Some(false),
        costs: Costs {
            compile: Some(Seconds(-0.5)),
            compile_stall: Some(Seconds(0.55)),
            interference_ratio: Some(0.6),
            token_expansion_ratio: Some(0.7),
        },
        answers: Answers { checked: Some(4.0), bad_ratio: Some(0.25), cut_ratio: Some(0.5) },
        long_prompt: Some(LongPrompt {
            cold_ttft: Some(Seconds(1.5)),
            warm_ttft: Some(Seconds(0.15)),
            warm_ratio: Some(0.1),
            prefill_speed: Some(TokensPerSecond(2700.0)),
            input_tokens: Some(4050.0),
            cached_tokens: Some(4032.0),
        }),
        speech: Some(SpeechSummary {
            rtf: Some(0.8),
            underrun: Some(Seconds(0.9)),
            silence_ratio: Some(0.11),
            audio_per_character: Some(Seconds(0.12)),
            first_audible: Some(Seconds(0.31)),
            longest_gap: Some(Seconds(0.32)),
            clipping_ratio: Some(0.033),
            word_error_ratio: Some(0.04),
        }),
        load: Load {
            running_requests: Some(13.0),
            waiting_requests: Some(14.0),
            kv_cache_ratio: Some(0.15),
            cpu_cores: Some(1.625),
            scheduler_cpu_cores: Some(0.95),
            gpu_ratio: Some(0.17),
            users: Users {
                ttft: Some(Seconds(0.41)),
                itl: Some(Seconds(0.042)),
                error_ratio: Some(0.043),
                preemption_ratio: Some(0.044),
                tokens_per_step: Some(2.45),
            },
        },
        connect: Some(Seconds(0.0019)),
        tls_handshake: Some(Seconds(0.0029)),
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
