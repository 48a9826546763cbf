"""What is wrong now, then every target and workload."""

from grafana_foundation_sdk.models.dashboard import Dashboard, Panel

from .board import GOOD_STEPS, board, good_column, state_column, target_columns
from .panels import (
    CONSTRAINED,
    CONTROL,
    COUNT,
    FILLED,
    SECONDS,
    SHARE,
    SPEED,
    TINTED,
    Query,
    colour,
    figure,
    grid,
    lines,
    mapped,
    timeline,
)
from .queries import (
    DAEMON,
    DAEMONS,
    REPLICA,
    SERIES,
    STATES,
    TARGET,
    TARGETS,
    WORKLOAD,
    by_replica,
    good,
    mean,
    metric,
    named,
    signal,
    speeds,
    state,
    worst,
)

BY, NAME = f"{TARGET}, workload", "{{name}} {{workload}}"
STRUCTURED = (
    "constraints_slower|compile_slower|not_enforced|more_bad_answers|output_held_back|cpu_saturated|gpu_inefficient"
)
DETAILS = ("structured", "latency", "agents", "speech")
CAUSES = {
    "constraints_slower": "Constrained decoding is slower",
    "decoding_slower": "All decoding is slower",
    "first_token_later": "The first output comes later",
    "compile_slower": "Constraints take longer to prepare",
    "more_bad_answers": "More answers are bad",
    "requests_failing": "Requests keep failing",
    "overloaded": "The server is overloaded",
    "speculation_worse": "Speculation gives fewer tokens a step",
    "output_held_back": "Output is held back",
    "prefill_slower": "Prefill is slower",
    "prefix_cache_lost": "The prefix cache has stopped helping",
    "speech_slower": "Speech is slower",
    "audio_length_changed": "The audio's length has changed",
    "slow_replica": "A replica is slower than its peers",
    "model_slower": "Constraints cost more with the new model",
    "not_enforced": "A constraint is not enforced",
    "cpu_saturated": "The scheduler's CPU is saturated",
    "gpu_inefficient": "The GPU is busy, yet constraints lag",
    "busy": "The server is simply busy",
    "prober_starved": "The prober is short of CPU",
    "down": "It does not answer",
}
DOWN = f"{metric('target_up', TARGETS)} == 0 unless {metric('target_paused', TARGETS)} == 1"


def targets(expr: str) -> str:
    return f"count(count by ({TARGET}) ({expr}))"


def verdict(title: str, about: str, causes: str, signals: str) -> Panel:
    learning = metric("signal_learning", TARGETS, signals)
    regressed = targets(metric("finding", TARGETS, 'level="page"', causes))
    fresh = f"time() - {metric('last_round_timestamp_seconds', TARGETS)}"
    fresh += f" < 3 * {metric('round_interval_seconds', TARGETS)} + 300"
    judged = f"min({learning} and on ({WORKLOAD}) ({fresh}))"
    words = {0: ("No regression", "green"), -1: STATES[1], 1: ("1 target regressed", "red")}
    expr = f"{regressed} or 0 - {judged}"
    return figure(title, about, "suffix: targets regressed", expr, ("red",), words=words, loud=True)


def findings() -> Panel:
    by = f"{TARGET}, cause, level"
    outage = f"({DOWN}) and on ({REPLICA}) {metric('target_outage_seconds', TARGETS)}"
    levels_down = f'label_replace({outage}, "level", "page", "", "")'
    levels_down += f' or on ({REPLICA}) label_replace({DOWN}, "level", "warning", "", "")'
    down = f'label_replace({levels_down}, "cause", "down", "", "")'
    since = f"1000 * min by ({by}) ({metric('finding_since_timestamp_seconds', TARGETS)})"
    stopped = metric("target_down_since_timestamp_seconds", TARGETS)
    since += f" or 1000 * min by ({by}) (0 * {down} + ignoring (cause, level) group_left () {stopped})"
    size = f"max by ({by}) ({metric('finding_change_ratio', TARGETS)})"
    affected = metric("finding_users_affected", TARGETS)
    users = f"max by ({by}) (0 * {metric('finding', TARGETS)} + ignoring (level) group_left () {affected})"
    # One replica whose users are unknown is enough not to call them unaffected.
    unknown = f"count by ({by}) ({metric('finding', TARGETS)} unless ignoring (level) {affected})"
    users = f"{users} == 1 or ({users} unless {unknown})"
    impact = {"mappings": mapped({0: ("Not yet", "green"), 1: ("Yes", "red")}), **TINTED}
    causes = {"mappings": mapped({cause: (text, "text") for cause, text in CAUSES.items()}), "custom.width": 340}
    words = {"page": ("Act", "red"), "warning": ("Check", "orange"), "info": ("Note", "#6e7b8b")}
    levels = {"mappings": mapped(words), "custom.width": 90, **FILLED}
    return grid(
        "What is wrong now",
        "The daemon's open findings, and targets that do not answer. Worse by is the speed lost or the time added, "
        "on the worst workload. Users affected is by the server's own counters, and blank if unknown. Since is the "
        "estimated onset. `decodewatch explain` gives the evidence.",
        {"level": levels, **target_columns(*DETAILS), "cause": causes},
        Query("Worse by", size, {"unit": SHARE, "decimals": 0}),
        Query("Users affected", users, impact),
        Query("Since", since, {"unit": "dateTimeFromNow"}),
        Query("Replicas", f"count by ({by}) ({metric('finding', TARGETS)} or {down})", {"unit": COUNT}),
        sort="Level",
        empty="No open finding",
    )


def workloads() -> Panel:
    def speed(name: str, tint: str) -> Query:
        expr = mean(BY, "decode_tokens_per_second", SERIES, f'arm="{name.lower()}"')
        return Query(name, expr, {"unit": SPEED, "decimals": 0, **colour(tint), **TINTED})

    percent = {"unit": SHARE, "decimals": 0}
    return grid(
        "Every target and workload",
        "Worst first. Figures are means over replicas, and the state is that of the worst one. Overhead is the share "
        "of the control's speed that the constraint costs; compare it with Normal, its learned baseline. At a batch "
        "is the same share in the last burst. Headroom is the most constrained requests whose masks fit under a "
        "forward pass, on the worst replica; it is blank while masks stay hidden.",
        {**target_columns(*DETAILS), "workload": {}},
        state_column(SERIES),
        Query("Overhead", signal(BY, "level", "overhead", SERIES), percent),
        Query("Normal", signal(BY, "baseline", "overhead", SERIES), percent),
        Query("At a batch", mean(BY, "batch_overhead_ratio", SERIES), percent),
        Query("Headroom", f"min by ({BY}) ({metric('mask_headroom_requests', SERIES)})", {"unit": COUNT}),
        Query("Added TPOT", mean(BY, "overhead_seconds_per_token", SERIES), {"unit": SECONDS}),
        speed("Control", CONTROL),
        speed("Constrained", CONSTRAINED),
        Query("First output", signal(BY, "level", "ttft", SERIES), {"unit": SECONDS, "decimals": 0}),
        good_column(SERIES),
        sort="State",
    )


def slow_replicas() -> Panel:
    speed = speeds(SERIES) + " or 1 / " + metric("signal_level", SERIES, 'signal="rtf"')
    peers = f"cluster, job, {TARGET}, probe, workload, arm"
    median = f"quantile by ({peers}) (0.5, {speed}) and count by ({peers}) ({speed}) > 1"
    lost = by_replica(TARGET, f"1 - ({speed}) / on ({peers}) group_left () ({median})")
    return lines(
        "Replicas slower than their peers (highest 10)",
        "Speed lost against the median of the target's replicas, as a mean over the workloads. It is not adjusted for "
        "load, so a busier replica is a little slower.",
        SHARE,
        Query("{{name}} {{replica}}", named(worst(10, lost))),
        empty="No target has several replicas",
    )


def build() -> Dashboard:
    structured = verdict(
        "Structured output",
        "Targets where constraints got slower or are not enforced, more answers are bad, or output is held back. "
        "Green needs a baseline.",
        f'cause=~"{STRUCTURED}"',
        'signal=~"overhead|batch_overhead"',
    )
    rest = verdict(
        "Speed, overload and failures",
        "Targets that got slower with or without a constraint, by more than their load explains. Also those "
        "that are overloaded, or whose requests keep failing.",
        f'cause!~"{STRUCTURED}"',
        'signal!~"overhead|batch_overhead|bad_answers"',
    )
    down = figure(
        "Targets down",
        "Targets with a replica that did not answer its last request. Paused ones do not count.",
        COUNT,
        f"{targets(DOWN)} or 0 * count({metric('target_up', TARGETS)})",
        ("green", (1, "red")),
    )
    goodput = figure(
        "Good requests",
        "Requests of the last few rounds that succeeded, met every SLO and kept their constraint.",
        SHARE,
        good("", SERIES),
        GOOD_STEPS,
    )
    simulated = metric("build_info", DAEMONS, 'simulated="true"')
    origin = figure(
        "Figures",
        "Simulated if any daemon behind this selection runs `decodewatch demo`.",
        COUNT,
        f"count({simulated} and on ({DAEMON}) {metric('target_info', TARGETS)}) > bool 0"
        f" or 0 * count({metric('build_info', DAEMONS)})",
        words={0: ("Measured", "text"), 1: ("Simulated", "yellow")},
    )
    states = timeline(
        "State over time (worst 12)",
        "Red on one workload points at its constraint; on all of a target's, at the server.",
        STATES,
        Query(NAME, named(worst(12, state(SERIES)))),
    )
    overhead = lines(
        "Overhead (highest 10)",
        "The share of decode speed that each constraint costs. Load moves it a little; a step is a regression.",
        SHARE,
        Query(NAME, named(worst(10, mean(BY, "overhead_ratio", SERIES)))),
    )
    goodputs = lines(
        "Good requests (lowest 10)",
        "Requests that succeeded, met every SLO and kept their constraint. It should stay at 100%.",
        SHARE,
        Query("{{name}}", named(worst(10, good(TARGET, SERIES), lowest=True))),
        top=1,
    )
    queues = lines(
        "Waiting requests (highest 10)",
        "The longest queue among a target's replicas. One that stays long is an overload.",
        COUNT,
        Query("{{name}}", named(worst(10, f"max by ({TARGET}) ({metric('server_waiting_requests', TARGETS)})"))),
        empty="No server exports this",
    )
    differing = f"max by ({TARGET}, target_replica) ({metric('differing_settings', TARGETS)})"
    settings = lines(
        "Settings that differ (highest 10)",
        "Settings in which a replica differs from most replicas of its revision. `decodewatch explain` names them.",
        COUNT,
        Query("{{name}} {{target_replica}}", named(worst(10, differing))),
        empty="No replica is known to differ",
    )
    return board(
        "fleet",
        "Fleet",
        "Whether structured output has regressed, where, since when and by how much.",
        (3, (7, structured), (7, rest), (3, down), (3, goodput), (4, origin)),
        (6, findings()),
        (10, workloads()),
        (9, states),
        (9, overhead, slow_replicas()),
        (7, goodputs, queues, settings),
    )
