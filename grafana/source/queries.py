"""PromQL that several dashboards share. None of it needs the recording rules.

Everything is aggregated, so that shards and restarts make no second line. Joins keep `instance`, because sidecars
share a target's name. Only a few families are sure to name their replica (see `metric_detail`), so a join with any
other is on WORKLOAD.
"""

DAEMON = "cluster, namespace, job, instance"
TARGET = "namespace, target"
REPLICA = f"{DAEMON}, target, replica, target_replica"
WORKLOAD = f"{DAEMON}, target, probe, workload"

DAEMONS = 'cluster=~"$cluster", namespace=~"$namespace", job=~"$job"'
TARGETS = f'{DAEMONS}, target=~"$target"'
SERIES = f'{TARGETS}, workload=~"$workload"'
SHOWN_TARGET = 'cluster=~"$cluster", namespace=~"$one_namespace", job=~"$job", target="$one_target"'
SHOWN = f'{SHOWN_TARGET}, workload=~"$workload"'
SPEECH, TEXT = 'kind="tts"', 'kind!="tts"'
WINDOW = "${window}s"


def metric(name: str, *matchers: str) -> str:
    return f"decodewatch_{name}{{{', '.join(matchers)}}}"


def mean(by: str, name: str, *matchers: str) -> str:
    return f"avg by ({by}) ({metric(name, *matchers)})"


def signal(by: str, figure: str, which: str, *matchers: str) -> str:
    return mean(by, f"signal_{figure}", f'signal="{which}"', *matchers)


def speeds(*matchers: str) -> str:
    """Tokens a second without stalls, as the detector judges it, or with them where a reply has no step time."""
    return f"1 / {metric('step_seconds', *matchers)} or {metric('decode_tokens_per_second', *matchers)}"


def step_speed(by: str, *matchers: str) -> str:
    return f"avg by ({by}) ({speeds(*matchers)})"


def named(expr: str) -> str:
    """Adds `name`, for a legend: the target, after its namespace if it has one."""
    return f'label_replace(label_join({expr}, "name", ": ", "namespace", "target"), "name", "$1", "name", ": (.*)")'


def by_replica(by: str, expr: str) -> str:
    """The mean of each replica, which is named in `replica`. A sidecar's replica goes by its Prometheus instance."""
    by_instance = f'label_replace({expr}, "replica", "$1", "instance", "(.*)")'
    groups = f"{by}, replica" if by else "replica"
    return f'avg by ({groups}) (label_replace({by_instance}, "replica", "$1", "target_replica", "(.+)"))'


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
        (7, WORKLOAD, f"rate({failed}[{WINDOW}]) > 0 and on ({DAEMON}, target) {failing}"),
        (6, REPLICA, metric("finding", TARGETS, 'cause="overloaded"')),
        (5, f"{REPLICA}, kind", f"{metric('constraint_enforced', TARGETS)} == 0"),
        (4, series, f"{metric('regression', *matchers)} == 1"),
        (3, REPLICA, metric("rounds_stale_seconds", TARGETS)),
        (0, WORKLOAD, f"{metric('signal_learning', *matchers)} == 0"),
    ]
    cases = [f"(0 * {interval} + {key} and on ({on}) ({test}))" for key, on, test in tests]
    return f"max by ({TARGET}, workload) ({' or '.join(cases)} or 0 * {interval} + 1)"
