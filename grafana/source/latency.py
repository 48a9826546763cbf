"""How long one target's requests take, and how many are good."""

from grafana_foundation_sdk.models.dashboard import Dashboard, Panel

from .board import GOOD_STEPS, Band, board, shown
from .histograms import buckets, quantile
from .panels import DASHED, SECONDS, SHARE, Query, colour, figure, heat, lines
from .queries import SHOWN, TEXT, good, mean, occurring, rate, share
from .server import load, real_users
from .steps import ARMS, longest_silence, step_and_stalls, step_by_replica, tokens_per_step

HISTOGRAMS = {
    "ttft_seconds": ("TTFT", "The time from sending to the first output; it rises with queueing and prefill."),
    "tpot_seconds": ("TPOT", "A request's mean time for each token after the first; masks add to it."),
    "itl_seconds": ("ITL", "Each gap between chunks, as a reader feels it; its tail shows stalls that TPOT hides."),
    "request_duration_seconds": ("End to end", "The time from sending to the end; it also grows with the answer."),
}


def of(arm: str) -> str:
    return f'{SHOWN}, {TEXT}, arm="{arm}"'


def distribution(histogram: str) -> Band:
    name, about = HISTOGRAMS[histogram]
    quantiles = [
        Query(f"{arm} p{rank * 100:.0f}", quantile(rank, histogram, of(arm)), {**colour(tint), **style})
        for arm, tint in ARMS.items()
        for rank, style in ((0.5, {}), (0.9, DASHED))
    ]
    control, constrained = [
        heat(
            f"{name}, {arm}",
            f"{about} Stronger cells hold more; two bands are two kinds of request or replica.",
            SECONDS,
            buckets(histogram, of(arm)),
            tint,
        )
        for arm, tint in ARMS.items()
    ]
    chart = lines(name, f"{about} A few rounds hold too few requests for a p99.", SECONDS, *quantiles)
    return (8, (10, chart), control, constrained)


def tail(histogram: str) -> Panel:
    name, about = HISTOGRAMS[histogram]
    expr = quantile(0.99, histogram, SHOWN, TEXT, window="$__range")
    return figure(f"{name} p99", f"{about} Both arms, over the whole time range.", SECONDS, expr)


def build() -> Dashboard:
    meaning = "Requests that succeeded, met every SLO and kept their constraint"
    now = figure("Good on $shown", f"{meaning}, in the last few rounds.", SHARE, good("", SHOWN), GOOD_STEPS, loud=True)
    shares = lines(
        "Good requests",
        f"{meaning}. A dip with no failure beside it is a missed SLO or a violation.",
        SHARE,
        *(Query(arm, good("", of(arm)), colour(tint)) for arm, tint in ARMS.items()),
        top=1,
    )
    goodput = lines(
        "Goodput",
        "Good requests over the arm's running time, at the probe's own concurrency. It is not the server's capacity.",
        "reqps",
        *(Query(arm, mean("", "goodput_requests_per_second", of(arm)), colour(tint)) for arm, tint in ARMS.items()),
    )
    failed = occurring("outcome", "requests_total", SHOWN, 'outcome!="ok"')
    sent = rate("", "requests_total", SHOWN)
    failures = lines(
        "Failures by outcome",
        "The share of requests that ended each way. The status page shows the last failure's message.",
        SHARE,
        Query("any", share(rate("", "requests_total", SHOWN, 'outcome!="ok"'), sent), {**colour("red"), **DASHED}),
        Query("{{outcome}}", f"({failed}) / on () group_left () ({sent} > 0)"),
    )
    text = f"{SHOWN}, {TEXT}"
    ttft, tpot, itl, whole = map(tail, HISTOGRAMS)
    return board(
        "latency",
        "Latency",
        "How long one target's requests take, and how many are good.",
        (3, (8, now), ttft, tpot, itl, whole),
        (7, shares, goodput, failures),
        "Is a slow token the engine's step or other requests' stalls?",
        step_and_stalls(text),
        (7, step_by_replica(text), load("A queue that stays long is an overload.")),
        (7, tokens_per_step(text), longest_silence(text)),
        *real_users(),
        "Latency of $shown",
        *map(distribution, HISTOGRAMS),
        variables=shown(TEXT),
    )
