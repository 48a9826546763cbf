"""PromQL that gives the same result whether a histogram is stored as classic series, as a native one, or as both.

VictoriaMetrics refuses a whole query that names `histogram_count` or `histogram_sum`. So that part of a query stands on
a line of its own, after the variable `or_native`. Its value is `or` where native histograms are stored. Elsewhere it is
`#`, which makes the line a comment.
"""

import re
from pathlib import Path

from .queries import DAEMONS, WINDOW, metric, share

BOUNDS_FILE = Path(__file__).resolve().parents[2] / "src/metrics/tally.rs"
BOUNDS = {
    "ttft_seconds": "TTFT",
    "first_audible_seconds": "TTFT",
    "tpot_seconds": "TPOT",
    "itl_seconds": "ITL",
    "request_duration_seconds": "DURATION",
    "audio_rtf": "RTF",
}
"""The constant in that file which holds each histogram's bounds."""


def or_native() -> str:
    """The query of that variable. Only a native histogram has a series without a suffix."""
    stored = f"count(count_over_time({metric('request_duration_seconds', DAEMONS)}[$__range]))"
    return f'label_replace({stored}, "value", "or", "", "") or on () label_replace(vector(1), "value", "#", "", "")'


def _rate(name: str, *matchers: str, window: str = WINDOW) -> str:
    return f"rate({metric(name, *matchers)}[{window}])"


def _bounds(histogram: str) -> list[float]:
    constant = BOUNDS[histogram]
    found = re.search(rf"const {constant}: &\[f64\] = &\[([^\]]+)\]", BOUNDS_FILE.read_text(encoding="utf-8"))
    if not found:
        raise LookupError(f"{BOUNDS_FILE} has no constant {constant} with the bounds of {histogram}")
    return [float(bound) for bound in found[1].replace(",", " ").split()]


def average(by: str, histogram: str, *matchers: str) -> str:
    def total(part: str) -> str:
        classic, native = _rate(f"{histogram}_{part}", *matchers), _rate(histogram, *matchers)
        return f"sum by ({by}) ({classic}\n$or_native histogram_{part}({native})\n)"

    return share(total("sum"), total("count"))


def quantile(rank: float, histogram: str, *matchers: str, window: str = WINDOW) -> str:
    native = f"sum({_rate(histogram, *matchers, window=window)})"
    classic = f"sum by (le) ({_rate(f'{histogram}_bucket', *matchers, window=window)})"
    return f"histogram_quantile({rank}, {native}) >= 0 or histogram_quantile({rank}, {classic}) >= 0"


def buckets(histogram: str, *matchers: str) -> str:
    """The rate of each `le`, for a heatmap.

    Grafana leaves out the first and the last bucket of a native histogram with custom bounds. So the classic buckets
    are computed from it: count(le) = fraction(-Inf, le) × count. `le` is written as Prometheus 3 writes it.
    """
    classic = f"sum by (le) ({_rate(f'{histogram}_bucket', *matchers)})"
    native = f"sum({_rate(histogram, *matchers)})"
    # The fraction is NaN in a window without requests.
    fractions = {str(le): f"histogram_fraction(-Inf, {le}, {native}) >= 0 or vector(0)" for le in _bounds(histogram)}
    fractions["+Inf"] = "vector(1)"
    rows = " or ".join(f'label_replace({fraction}, "le", "{le}", "", "")' for le, fraction in fractions.items())
    return f"{classic}\n$or_native ({rows}) * on () group_left () histogram_count({native})"
