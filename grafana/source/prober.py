"""Whether decodewatch itself can be believed, and what it costs."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from .board import Band, board
from .panels import COUNT, DASHED, SECONDS, SHARE, Query, colour, figure, lines
from .queries import (
    DAEMON,
    DAEMONS,
    SERIES,
    TARGET,
    TARGETS,
    WINDOW,
    WORKLOAD,
    metric,
    named,
    occurring,
    rate,
    share,
    total,
    worst,
)

PER_MINUTE = "suffix: /min"
BUILDS = metric("build_info", DAEMONS)


def process(expr: str) -> Query:
    return Query("{{instance}}", worst(10, f"max by (instance) ({expr} and on ({DAEMON}) {BUILDS})"))


def headline() -> Band:
    learning = f"min by ({WORKLOAD}) ({metric('signal_learning', SERIES)})"
    return (
        3,
        figure(
            "Daemons unreachable",
            "Daemons of the job `decodewatch` that Prometheus cannot scrape. Their targets are not being watched.",
            COUNT,
            f'sum(1 - up{{{DAEMONS}, job="decodewatch"}}) or 0 * count({BUILDS})',
            ("green", (1, "red")),
        ),
        figure(
            "Replicas overdue",
            "Replicas on which a workload's round is overdue. Paused and idle ones do not count.",
            COUNT,
            f"count({metric('rounds_stale_seconds', TARGETS)}) or 0 * count({BUILDS})",
            ("green", (1, "red")),
        ),
        figure(
            "Workloads learning",
            "No replica has enough rounds of them to alarm on any signal.",
            COUNT,
            f"sum({learning})",
        ),
        figure("Replicas paused", "By `decodewatch pause`.", COUNT, f"sum({metric('target_paused', TARGETS)})"),
        figure(
            "History",
            "Whether every daemon can write its store.",
            COUNT,
            f"min({metric('store_up', DAEMONS)})",
            words={0: ("Failing", "red"), 1: ("Written", "green")},
            empty="Not kept",
        ),
        figure(
            "Configuration",
            "Refused means that a daemon still runs its old one. `decodewatch check` says why.",
            COUNT,
            f"min({metric('config_last_reload_successful', DAEMONS)}) or min({BUILDS})",
            words={0: ("Refused", "red"), 1: ("In force", "green")},
        ),
    )


def rounds() -> Band:
    ran = rate("", "rounds_total", SERIES)
    lag = lines(
        "Prober lag (highest 10)",
        "The longest that a daemon waited for a CPU during a round. It blurs the timings, so give it more CPU.",
        SECONDS,
        Query("{{instance}}", worst(10, f"max by (instance) ({metric('prober_lag_seconds', SERIES)})")),
    )
    pace = lines(
        "Rounds",
        "Rounds that ran, beside those that the schedules ask for. A gap is skipped rounds.",
        PER_MINUTE,
        Query("ran", f"60 * {ran}", colour("green")),
        Query("scheduled", f"sum(60 / {metric('round_interval_seconds', SERIES)})", {**colour("gray"), **DASHED}),
    )
    lost = lines(
        "Rounds skipped and discarded",
        "Discarded rounds were spoiled by the prober's lag. The others were due and did not run, for the reason named. "
        "They are counted for all workloads.",
        PER_MINUTE,
        Query("discarded", f"60 * {rate('', 'rounds_discarded_total', SERIES)}", colour("red")),
        Query("{{reason}}", f"60 * {occurring('reason', 'rounds_skipped_total', TARGETS)}"),
        top=1,
    )
    return (8, lag, pace, lost)


def spending() -> Band:
    def tokens(side: str) -> str:
        return rate(TARGET, f"{side}_tokens_total", SERIES)

    units = (share(metric(f"budget_spent_{of}", DAEMONS), metric(f"budget_{of}", DAEMONS)) for of in ("tokens", "cost"))
    by_tokens, by_cost = units
    used = f"({by_cost}) > ({by_tokens}) or {by_tokens} or {by_cost}"
    fullest = f'max by ({TARGET}) (label_replace({used}, "target", "all", "target", ""))'
    spent = f"{total('', 'input_tokens_total', SERIES)} + {total('', 'output_tokens_total', SERIES)}"
    cost = f"round(sum(increase({metric('cost_total', SERIES)}[$__range])), 0.01)"
    return (
        8,
        (3, figure("Tokens spent", "Input and output, by all requests, over the whole time range.", COUNT, spent)),
        (
            3,
            figure(
                "Money spent", "In the currency of the prices, over the time range.", "none", cost, empty="No prices"
            ),
        ),
        lines(
            "Tokens a minute (highest 10)",
            "Input and output, warm-up and enforcement included: the load that probing puts on each target.",
            PER_MINUTE,
            Query("{{name}}", named(worst(10, f"60 * ({tokens('input')} + {tokens('output')})"))),
        ),
        lines(
            "Share of the day's budget (highest 10)",
            "It is spread over the day, and starts again at midnight, UTC. Each daemon has its own budgets; this is the fullest.",
            SHARE,
            Query("{{name}}", named(worst(10, fullest))),
            empty="No budget is set",
            top=1,
            limit=True,
        ),
    )


def resources() -> Band:
    cpu = process(f"rate(process_cpu_seconds_total{{{DAEMONS}}}[{WINDOW}])")
    memory = process(f"process_resident_memory_bytes{{{DAEMONS}}}")
    store = process(metric("store_size_bytes", DAEMONS))
    return (
        7,
        lines("CPU", "Of each daemon. Near its limit, rounds are discarded.", "suffix: cores", cpu),
        lines("Memory", "Resident, of each daemon. It follows the number of series, not time.", "bytes", memory),
        lines("History size", "It levels off once old rounds are pruned.", "bytes", store, empty="Not kept"),
    )


def build() -> Dashboard:
    return board(
        "prober",
        "Prober",
        "Whether decodewatch itself can be believed, and what it costs.",
        headline(),
        rounds(),
        "What probing costs",
        spending(),
        resources(),
    )
