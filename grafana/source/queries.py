"""PromQL that several dashboards share. None of it needs the recording rules.

Everything is aggregated, so that shards and restarts make no second line. Joins keep `instance`, because sidecars
share a target's name.
"""

DAEMONS = 'cluster=~"$cluster", job=~"$job"'
TARGETS = f'{DAEMONS}, target=~"$target"'
SERIES = f'{TARGETS}, workload=~"$workload"'
SHOWN_TARGET = f'{DAEMONS}, target="$shown"'
REPLICA = "cluster, job, instance, target, replica, target_replica"
SHOWN = f'{SHOWN_TARGET}, workload=~"$workload"'
SPEECH, TEXT = 'kind="tts"', 'kind!="tts"'
WINDOW = "${window}s"


def metric(name: str, *matchers: str) -> str:
    return f"decodewatch_{name}{{{', '.join(matchers)}}}"


def mean(by: str, name: str, *matchers: str) -> str:
    return f"avg by ({by}) ({metric(name, *matchers)})"


def signal(by: str, figure: str, which: str, *matchers: str) -> str:
    return mean(by, f"signal_{figure}", f'signal="{which}"', *matchers)


def step_speed(by: str, *matchers: str) -> str:
    """Tokens a second without stalls, as the detector judges it, or with them where a reply has no step time."""
    return f"avg by ({by}) (1 / {metric('step_seconds', *matchers)} or {metric('decode_tokens_per_second', *matchers)})"


def rate(by: str, name: str, *matchers: str) -> str:
    return f"sum by ({by}) (rate({metric(name, *matchers)}[{WINDOW}]))"


def total(by: str, name: str, *matchers: str) -> str:
    """The count over the whole time range."""
    return f"round(sum by ({by}) (increase({metric(name, *matchers)}[$__range])))"


def occurring(by: str, name: str, *matchers: str) -> str:
    """A rate without the lines that are zero all through the time range."""
    return f"{rate(by, name, *matchers)} and sum by ({by}) (increase({metric(name, *matchers)}[$__range] @ end())) > 0"


def share(part: str, whole: str) -> str:
    return f"{part} / ({whole} > 0)"


def good(by: str, *matchers: str) -> str:
    return share(rate(by, "good_requests_total", *matchers), rate(by, "requests_total", *matchers))


def average(by: str, histogram: str, *matchers: str) -> str:
    return share(rate(by, f"{histogram}_sum", *matchers), rate(by, f"{histogram}_count", *matchers))


def quantile(rank: float, histogram: str, *matchers: str) -> str:
    return f"histogram_quantile({rank}, {rate('le', f'{histogram}_bucket', *matchers)}) >= 0"


def worst(count: int, expr: str, *, lowest: bool = False) -> str:
    """The same few lines across the whole range; a plain topk would choose anew at each step."""
    pick, extreme = ("bottomk", "min") if lowest else ("topk", "max")
    return f"({expr}) and {pick}({count}, {extreme}_over_time(({expr})[$__range:$__interval] @ end()))"


STATES = {
    0: ("Fine", "green"),
    1: ("Learning", "#6e7b8b"),
    2: ("Paused", "#8f7ac0"),
    3: ("No rounds", "yellow"),
    4: ("Regressed", "red"),
    5: ("Not enforced", "#d6409f"),
    6: ("Overloaded", "orange"),
    7: ("Failing", "#b5451b"),
    8: ("Down", "#8a0f1e"),
}


def state(*matchers: str) -> str:
    """A key of STATES for each workload: the first that applies to a series, and the highest among its replicas."""
    series = f"{REPLICA}, probe, workload"
    interval = metric("round_interval_seconds", *matchers)
    failed = metric("requests_total", *matchers, 'outcome!="ok"')
    failing = metric("finding", TARGETS, 'cause="requests_failing"', 'level="page"')
    tests = [
        (2, REPLICA, f"{metric('target_paused', TARGETS)} == 1"),
        (8, REPLICA, f"{metric('target_up', TARGETS)} == 0"),
        (7, series, f"(rate({failed}[{WINDOW}]) > 0 and on ({REPLICA}) {failing})"),
        (6, REPLICA, metric("finding", TARGETS, 'cause="overloaded"')),
        (5, f"{REPLICA}, kind", f"{metric('constraint_enforced', TARGETS)} == 0"),
        (4, series, f"{metric('regression', *matchers)} == 1"),
        (3, series, f"time() - {metric('last_round_timestamp_seconds', *matchers)} > 3 * {interval} + 300"),
        (0, series, f"{metric('signal_learning', *matchers)} == 0"),
    ]
    cases = [f"(0 * {interval} + {key} and on ({on}) {test})" for key, on, test in tests]
    return f"max by (target, workload) ({' or '.join(cases)} or 0 * {interval} + 1)"
