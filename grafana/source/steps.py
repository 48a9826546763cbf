"""The time of a token, split into the engine's step and the stalls that other requests cause."""

from collections.abc import Callable

from grafana_foundation_sdk.models.dashboard import Panel

from .board import Band
from .histograms import average
from .panels import CONSTRAINED, CONTROL, COUNT, SECONDS, SHARE, Query, colour, lines
from .queries import by_replica, mean, metric, speeds, worst

ARMS = {"control": CONTROL, "constrained": CONSTRAINED}
NO_STEPS = "Replies come in too few pieces"


def step_and_stalls(matchers: str) -> Band:
    def by_arm(expr: Callable[..., str], name: str) -> list[Query]:
        return [Query(arm, expr("", name, matchers, f'arm="{arm}"'), colour(tint)) for arm, tint in ARMS.items()]

    tpot = lines(
        "Mean TPOT",
        "A token's time as a reader feels it: the step time and the stalls together.",
        SECONDS,
        *by_arm(average, "tpot_seconds"),
    )
    step = lines(
        "Step time",
        "A token's time without stalls. Regressions are judged on it; it also grows a little with the batch.",
        SECONDS,
        *by_arm(mean, "step_seconds"),
        empty=NO_STEPS,
    )
    stalls = lines(
        "Time lost to stalls",
        "The share of the decode time spent waiting for other requests' prefills. A rise here alone is load.",
        SHARE,
        *by_arm(mean, "stall_ratio"),
        empty=NO_STEPS,
    )
    return (7, tpot, step, stalls)


def step_by_replica(matchers: str) -> Panel:
    control = speeds(matchers, 'arm="control"')
    return lines(
        "Step time by replica (highest 10)",
        "Of the control arm, as a mean over the workloads. One line apart from the rest is one slow replica.",
        SECONDS,
        Query("{{replica}}", worst(10, by_replica("", f"1 / ({control})"))),
        empty=NO_STEPS,
    )


def tokens_per_step(matchers: str) -> Panel:
    return lines(
        "Tokens a step",
        "1 without speculative decoding. A fall means that fewer draft tokens are accepted, so decoding is slower.",
        COUNT,
        Query("{{workload}}", mean("workload", "tokens_per_step", matchers)),
        empty="Not measured",
    )


def longest_silence(matchers: str) -> Panel:
    return lines(
        "Longest silence",
        "The longest gap between chunks that a reader feels, on the worst replica. It includes tokens that the server "
        "holds back. A rise in tool calls alone points at the tool parser.",
        SECONDS,
        Query("{{workload}}", f"max by (workload) ({metric('longest_silence_seconds', matchers)})"),
        empty=NO_STEPS,
    )
