"""What constraints cost on one target, and why."""

from grafana_foundation_sdk.models.dashboard import Dashboard, Panel

from .board import Band, board, each, shown
from .histograms import average
from .panels import (
    CONSTRAINED,
    CONTROL,
    COUNT,
    DASHED,
    SECONDS,
    SHARE,
    SPEED,
    TIMES,
    Query,
    bars,
    colour,
    figure,
    lines,
    timeline,
)
from .queries import (
    SHOWN,
    SHOWN_TARGET,
    STATES,
    WINDOW,
    WORKLOAD,
    by_replica,
    mean,
    metric,
    rate,
    share,
    signal,
    state,
    step_speed,
    worst,
)
from .server import UNKNOWN, load, real_users, server
from .steps import step_and_stalls, tokens_per_step

NAME = "{{workload}}"
CONSTRAINTS = 'kind!~"text|tts"'
OF = f"{SHOWN}, {CONSTRAINTS}"
OVERHEAD = 'signal=~"overhead|batch_overhead"'


def arms(control: str, constrained: str) -> tuple[Query, Query]:
    return Query("control", control, colour(CONTROL)), Query("constrained", constrained, colour(CONSTRAINED))


def headline() -> Band:
    def lost(title: str, about: str, which: str) -> Panel:
        change = f"max({metric('signal_change_ratio', SHOWN, which)})"
        return figure(title, about, SHARE, change, ("text", (0.1, "red")), empty="Learning")

    onset = f"1000 * min({metric('regression_since_timestamp_seconds', SHOWN)})"
    return (
        3,
        figure("$shown", "The state of its worst workload.", COUNT, f"max({state(SHOWN)})", words=STATES, loud=True),
        lost(
            "Constrained speed lost",
            "Against the control and the baseline, on the worst workload, alone or at a batch of 32.",
            OVERHEAD,
        ),
        lost("Control speed lost", "Against its baseline at this load, on the worst workload.", 'signal="decode"'),
        figure(
            "Regressed since",
            "The estimated onset of the oldest standing regression.",
            "dateTimeFromNow",
            f"{onset} or 0 * count({metric('regression', SHOWN)})",
            ("red",),
            words={0: ("–", "text")},
        ),
    )


def speeds() -> Panel:
    one = f'{SHOWN_TARGET}, workload=~"$constraint"'
    normal = signal("", "baseline", "decode", one)
    panel = lines(
        "$constraint",
        "Decode speed of one stream without stalls, with each arm's baseline dashed. If only the constrained arm "
        "leaves its baseline, the constraint got slower. If both do, the server did, unless the overhead at a batch "
        "has risen too.",
        SPEED,
        *arms(*(step_speed("", one, f'arm="{arm}"') for arm in ("control", "constrained"))),
        Query("normal control", normal, {**colour(CONTROL), **DASHED}),
        Query(
            "normal constrained",
            f"{normal} * (1 - {signal('', 'baseline', 'overhead', one)})",
            {**colour(CONSTRAINED), **DASHED},
        ),
    )
    panel.repeat, panel.repeat_direction, panel.max_per_row = "constraint", "h", 4
    return panel


def by_workload(title: str, about: str, unit: str, name: str, empty: str | None = None) -> Panel:
    return lines(title, about, unit, Query(NAME, mean("workload", name, OF)), empty=empty)


def ranked(title: str, about: str, unit: str, name: str) -> Panel:
    expr = f"sort_desc(avg by (workload) (avg_over_time({metric(name, OF)}[{WINDOW}])))"
    return bars(title, about, unit, Query(NAME, expr))


def at_a_batch() -> list[Band]:
    def highest(expr: str) -> str:
        return f"max by (workload) ({expr})"

    none = "No burst has given figures"
    overhead = lines(
        "Overhead at a batch",
        "1 − constrained / control speed in the last burst, on the worst replica. vLLM and SGLang fill masks while "
        "the GPU runs, so a lone request may show none of this. It grows with the size of the burst.",
        SHARE,
        Query(NAME, highest(metric("batch_overhead_ratio", OF))),
        empty=none,
    )
    mask = metric("mask_seconds", OF)
    masks = lines(
        "Time of one mask",
        "The mean over an answer, on the worst replica. While the forward pass hides the masks, only an upper bound "
        "is known, which is dashed.",
        SECONDS,
        Query(NAME, highest(mask)),
        Query(
            f"{NAME}, at most", highest(f"{metric('mask_at_most_seconds', OF)} unless on ({WORKLOAD}) {mask}"), DASHED
        ),
        empty=none,
    )
    headroom = lines(
        "Headroom against running requests",
        "With more constrained requests than the lowest headroom, masks outlast the forward pass and slow the whole "
        "batch. A workload has no line while its masks stay hidden. Running counts all of other clients' requests, "
        "constrained or not, on the busiest replica.",
        COUNT,
        Query(NAME, f"min by (workload) ({metric('mask_headroom_requests', OF)})"),
        Query("running", f"max({metric('server_running_requests', SHOWN_TARGET)})", {**colour("gray"), **DASHED}),
        empty="Not measured",
    )
    size = lines(
        "Size of the last burst",
        "Its requests, on the replica with the largest. A burst is kept small once masks show, or if slots are few.",
        COUNT,
        Query(NAME, highest(metric("batch_size", OF))),
        empty=none,
    )
    age = lines(
        "Age of the last burst",
        "The figures above stay as they are until the next burst. This is the age of the newest among the replicas.",
        SECONDS,
        Query(NAME, f"time() - {highest(metric('last_burst_timestamp_seconds', OF))}"),
        empty=none,
    )
    missing = lines(
        "Series without a burst, and why",
        "No burst is sent, or the last one gave no figures. The runbooks explain each reason.",
        COUNT,
        Query("{{reason}}", f"count by (reason) ({metric('no_batch', OF)})"),
        empty="No reason reported",
    )
    return [(7, overhead, masks, headroom), (6, size, age, missing)]


def causes() -> list[Band]:
    both = [f'{OF}, arm="{arm}"' for arm in ("control", "constrained")]
    ttft = lines(
        "Time to the first token",
        "The mean over a few rounds. It rises with queueing; a gap between the arms is the constraint's preparation.",
        SECONDS,
        *arms(*(average("", "ttft_seconds", arm) for arm in both)),
    )
    replicas = lines(
        "Overhead by replica (highest 10)",
        "One line apart from the rest is one bad replica. A sidecar's replica goes by its Prometheus instance.",
        SHARE,
        Query("{{replica}}", worst(10, by_replica("", metric("overhead_ratio", OF)))),
    )
    requests = load("Overhead moves with the batch, so a change that follows this is load.")
    cpu = lines(
        "Server CPU",
        "The scheduler fills the masks, so one full core of it beside an idle GPU means the CPU is the limit. Only "
        "SGLang exports it. The API process fills no masks.",
        "suffix: cores",
        server("scheduler_cpu_cores", "scheduler", "yellow"),
        server("cpu_cores", "API process", "gray"),
        top=1,
        empty=UNKNOWN,
    )
    gpu = lines(
        "GPU and KV cache",
        "SM activity needs the target's `dcgm_url`. A GPU that idles while overhead rises is waiting for masks.",
        SHARE,
        server("gpu_ratio", "GPU", "green"),
        server("kv_cache_ratio", "KV cache", "purple"),
        top=1,
        empty=UNKNOWN,
    )
    return [step_and_stalls(OF), (7, requests, ttft, replicas), (7, cpu, gpu, tokens_per_step(OF))]


def other_costs() -> Band:
    off = "No probe measures this"
    return (
        7,
        by_workload(
            "Compile time",
            "What a constraint that the server has not seen adds to the first token. Needs a probe's `compile_time`.",
            SECONDS,
            "compile_seconds",
            off,
        ),
        by_workload(
            "Interference",
            "Speed that free text loses in a batch with constrained requests. Needs a probe's `interference`.",
            SHARE,
            "interference_ratio",
            off,
        ),
        by_workload(
            "Token expansion",
            "Tokens of a JSON answer over those of its content in plain words. Shorter keys bring it down.",
            TIMES,
            "token_expansion_ratio",
            off,
        ),
    )


def correctness() -> Band:
    def result(name: str, tint: str) -> Query:
        checks = "conformance_checks_total"
        return Query(name, share(rate("", checks, OF, f'result="{name}"'), rate("", checks, OF)), colour(tint))

    conformance = lines(
        "Conformance",
        "Answers checked against their constraint. Truncated ones hit the token limit; any violated one is a fault.",
        SHARE,
        *map(result, ("valid", "truncated", "violated", "unchecked"), ("green", "yellow", "red", "gray")),
        top=1,
    )
    enforced = timeline(
        "Enforcement",
        "Whether the server obeys a constraint that the prompt does not mention. One that is dropped looks fast.",
        {0: STATES[5], 1: ("Enforced", "green")},
        Query("{{kind}}", f"min by (kind) ({metric('constraint_enforced', SHOWN_TARGET)})"),
        empty="Not verified",
    )
    missing = lines(
        "Series that give an overhead, or why not",
        "By their last round. A reason here explains a gap in the charts above.",
        COUNT,
        Query("measured", f"count({metric('overhead_ratio', OF)})", colour("green")),
        Query("{{reason}}", f"count by (reason) ({metric('no_overhead', OF)})"),
    )
    return (7, conformance, enforced, missing)


def build() -> Dashboard:
    def week(name: str, offset: str, tint: str) -> Query:
        return Query(name, f"avg(avg_over_time({metric('overhead_ratio', OF)}[{WINDOW}]{offset}))", colour(tint))

    over_time = by_workload(
        "Overhead", "1 − constrained / control speed, without stalls. It can be negative.", SHARE, "overhead_ratio"
    )
    as_share = ranked("Overhead by workload", "The last few rounds. It grows with complexity.", SHARE, "overhead_ratio")
    as_time = ranked(
        "Time added to each token",
        "Constrained − control TPOT. Unlike the share, it does not shrink when the server is slow.",
        SECONDS,
        "overhead_seconds_per_token",
    )
    weeks = lines(
        "Overhead, this week against last",
        "The mean of the chosen workloads beside the same hours a week ago. Widen the range to see slow drift.",
        SHARE,
        week("this week", "", CONSTRAINED),
        week("last week", " offset 1w", "gray"),
    )
    return board(
        "structured",
        "Structured output",
        "What constraints cost on one target, and why.",
        headline(),
        "Constrained against control on $shown",
        (8, speeds()),
        (7, (12, over_time), as_share, as_time),
        "At a batch",
        *at_a_batch(),
        "Is it the constraint, the server or the load?",
        *causes(),
        *real_users(),
        "Other costs",
        other_costs(),
        "Is the constraint kept?",
        correctness(),
        "Drift",
        (7, weeks),
        variables=[*shown(CONSTRAINTS), each("constraint", metric("rounds_total", OF))],
    )
