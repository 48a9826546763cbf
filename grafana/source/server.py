"""What the shown target's server says of its own load, and of its real users."""

from grafana_foundation_sdk.models.dashboard import Panel

from .board import Band
from .panels import COUNT, SECONDS, SHARE, Query, colour, lines
from .queries import SHOWN_TARGET, mean, metric

UNKNOWN = "The server does not export this"


def server(name: str, legend: str, tint: str) -> Query:
    return Query(legend, mean("", f"server_{name}", SHOWN_TARGET), colour(tint))


def load(about: str) -> Panel:
    longest = f"max({metric('server_waiting_requests', SHOWN_TARGET)})"
    several = f"count({metric('server_waiting_requests', SHOWN_TARGET)}) > 1"
    return lines(
        "Server load",
        f"Other clients' requests, as a mean over replicas. {about}",
        COUNT,
        server("running_requests", "running", "green"),
        server("waiting_requests", "waiting", "yellow"),
        Query("longest queue", f"{longest} and {several}", colour("red")),
        empty=UNKNOWN,
    )


def real_users() -> list[Band | str]:
    def users(title: str, about: str, unit: str, name: str, worst: str = "max") -> Panel:
        series = metric(f"users_{name}", SHOWN_TARGET)
        return lines(
            title,
            f"{about} From the counters of vLLM or SGLang, without the probes. It raises no alert.",
            unit,
            Query("mean of replicas", f"avg({series})", colour("green")),
            Query("worst replica", f"{worst}({series}) and count({series}) > 1", colour("red")),
            empty="No users, or no counters",
        )

    ttft = users("Users' TTFT", "The mean time to the first token. It moves with the prompts.", SECONDS, "ttft_seconds")
    itl = users("Users' ITL", "The mean gap between tokens.", SECONDS, "itl_seconds")
    errors = users("Users' errors", "The share of requests that failed.", SHARE, "error_ratio")
    preemptions = users(
        "Users' preemptions", "Per started request. They rise when the KV cache is full.", COUNT, "preemption_ratio"
    )
    tokens = users(
        "Users' tokens a step", "It falls when fewer draft tokens are accepted.", COUNT, "tokens_per_step", "min"
    )
    return ["Real users", (7, ttft, itl), (6, errors, preemptions, tokens)]
