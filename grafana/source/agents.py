"""What agents depend on: correct calls, time spent thinking, and the prefix cache."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from .board import Band, board, shown
from .histograms import average
from .panels import COUNT, DASHED, SECONDS, SHARE, SPEED, Query, colour, lines
from .queries import SHOWN, TEXT, mean, rate, share, signal
from .steps import longest_silence

NAME = "{{workload}}"
OF = f"{SHOWN}, {TEXT}"


def answers() -> Band:
    shares = lines(
        "Bad answers",
        "The share of recent answers that were bad, beside the learned normal share. A rise pages.",
        SHARE,
        Query(NAME, signal("workload", "level", "bad_answers", OF)),
        Query(f"{NAME}, normal", f"{signal('workload', 'baseline', 'bad_answers', OF)} > 0", DASHED),
    )
    checked = rate("", "conformance_checks_total", OF, 'result!="unchecked"')
    reasons = lines(
        "What was wrong",
        "As a share of the checked answers. Leaked markup and missing calls point to the server's tool parser.",
        SHARE,
        Query("any", share(rate("", "bad_answers_total", OF), checked), {**colour("red"), **DASHED}),
        Query("{{reason}}", f"({rate('reason', 'bad_answers_total', OF)} > 0) / on () group_left () ({checked} > 0)"),
    )
    return (8, shares, reasons)


def streaming() -> Band:
    prompts = lines(
        "Prompt tokens",
        "By the server's count. A step, where the workload has not changed, points at a new chat template or tokenizer.",
        COUNT,
        Query(NAME, mean("workload", "prompt_tokens", OF)),
        empty="The server reports none",
    )
    return (8, longest_silence(OF), prompts)


def thinking() -> Band:
    empty = "No reply has had thinking"
    first = average("workload", "first_answer_seconds", OF)
    waits = lines(
        "First answer",
        "The time until the answer begins, after the thinking. TTFT ends at the first token of thinking.",
        SECONDS,
        Query(NAME, first),
        Query(f"{NAME}, TTFT", f"{average('workload', 'ttft_seconds', OF)} and {first}", DASHED),
        empty=empty,
    )
    tokens = lines(
        "Thinking tokens",
        "Tokens of thinking before an answer. Far fewer in the constrained arm mean that the constraint affects it.",
        COUNT,
        Query(f"{NAME}, {{{{arm}}}}", mean("workload, arm", "reasoning_tokens", OF)),
        empty=empty,
    )
    return (8, waits, tokens)


def long_prompts() -> Band:
    empty = "No workload has long_prompt_tokens"
    waits = lines(
        "TTFT of a long prompt",
        "Cold is a new prompt, and warm is the same one again. If the lines meet, the prefix cache does not help.",
        SECONDS,
        Query(f"{NAME}, cold", mean("workload", "cold_ttft_seconds", OF)),
        Query(f"{NAME}, warm", mean("workload", "warm_ttft_seconds", OF)),
        empty=empty,
    )
    speed = lines(
        "Prefill speed",
        "A new prompt's tokens over its TTFT, which includes any queueing.",
        SPEED,
        Query(NAME, mean("workload", "prefill_tokens_per_second", OF)),
        empty=empty,
    )
    cached = lines(
        "Tokens from the cache",
        "The share of the repeated prompt that the server says it took from its prefix cache.",
        SHARE,
        Query(NAME, share(mean("workload", "cached_tokens", OF), mean("workload", "long_prompt_tokens", OF))),
        empty="The server reports none",
        top=1,
    )
    return (8, waits, speed, cached)


def build() -> Dashboard:
    return board(
        "agents",
        "Agents",
        "What agents depend on: correct calls, time spent thinking, and the prefix cache.",
        "Are the answers of $shown correct?",
        answers(),
        "Tool parser and chat template",
        streaming(),
        "Thinking",
        thinking(),
        "Long prompts and the prefix cache",
        long_prompts(),
        variables=shown(TEXT),
    )
