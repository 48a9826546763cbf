"""Whether speech keeps ahead of its listener."""

from grafana_foundation_sdk.models.dashboard import Dashboard, Panel

from .board import board, good_column, shown, state_column, target_columns
from .histograms import average, buckets, quantile
from .panels import CONTROL, DASHED, SECONDS, SHARE, TIMES, TINTED, Query, colour, grid, heat, lines, thresholds
from .queries import SERIES, SHOWN, SPEECH, TARGET, by_replica, mean, metric, rate, share, signal, worst

OF = f"{SHOWN}, {SPEECH}"
RTF = "The time to make the audio over its length. At 1 or more, it is made more slowly than it is played."


def of_replies(by: str, counter: str, series: str, *matchers: str) -> str:
    return share(rate(by, counter, series, *matchers), rate(by, "requests_total", series, 'outcome="ok"'))


def voices() -> Panel:
    by, series = f"{TARGET}, workload", f"{SERIES}, {SPEECH}"
    factor = {"unit": TIMES, "decimals": 2}
    limits = {"thresholds": thresholds(("green", (0.8, "orange"), (1, "red"))), **TINTED}
    return grid(
        "Every speech target",
        f"Worst first. RTF: {RTF} Normal is the learned baseline.",
        {**target_columns("speech"), "workload": {}},
        state_column(series),
        Query("RTF", signal(by, "level", "rtf", series), factor | limits),
        Query("Normal RTF", signal(by, "baseline", "rtf", series), factor),
        Query("First sound", signal(by, "level", "first_audible", series), {"unit": SECONDS, "decimals": 0}),
        Query("Normal first sound", signal(by, "baseline", "first_audible", series), {"unit": SECONDS, "decimals": 0}),
        Query("Underruns", of_replies(by, "audio_underruns_total", series), {"unit": SHARE, "decimals": 0}),
        good_column(series),
        sort="State",
    )


def against_normal(histogram: str, which: str) -> list[Query]:
    return [
        Query("mean", average("", histogram, OF), colour(CONTROL)),
        Query("p90", quantile(0.9, histogram, OF), {**colour("super-light-blue"), "custom.lineWidth": 1}),
        Query("normal", signal("", "baseline", which, OF), {**colour(CONTROL), **DASHED}),
    ]


def build() -> Dashboard:
    first = "The time from sending to the first audio sample, which may be silence."
    sound = "The time from sending until a player makes a sound. This is the pause that a caller hears."
    underruns = lines(
        "Replies with an underrun",
        "The share of replies that left a player waiting for over 0.1 s. It can rise while RTF is still under 1.",
        SHARE,
        Query("underruns", of_replies("", "audio_underruns_total", OF), colour("red")),
    )
    waiting = lines(
        "Waiting in each reply",
        "How long a player that starts at the first sample waits in silence. Buffer this much to hide it.",
        SECONDS,
        Query("waiting", of_replies("", "audio_underrun_seconds_total", OF), colour("red")),
        top=0.5,
    )
    silence = lines(
        "Silence and bad replies",
        "Pauses make some of the audio silent. A reply is bad if it is silent, noise, a loop, or far too short or long.",
        SHARE,
        Query("of the audio", mean("", "audio_silence_ratio", OF), colour(CONTROL)),
        Query("bad replies", of_replies("", "conformance_checks_total", OF, 'result="violated"'), colour("red")),
    )
    length = lines(
        "Audio for each character",
        "It rises when a model repeats itself and falls when it drops words. RTF shows neither.",
        SECONDS,
        Query("{{workload}}", mean("workload", "audio_seconds_per_character", OF), colour(CONTROL)),
    )
    gap = lines(
        "Longest gap in the speech",
        "The longest silence between two sounds of a reply, on the worst replica. A pause between sentences is "
        "usually under a second.",
        SECONDS,
        Query("{{workload}}", f"max by (workload) ({metric('audio_longest_gap_seconds', OF)})", colour(CONTROL)),
        top=1,
    )
    clipping = lines(
        "Clipping",
        "The share of samples that are cut off at full scale. A listener hears them as distortion.",
        SHARE,
        Query("{{workload}}", mean("workload", "audio_clipping_ratio", OF), colour(CONTROL)),
        top=0.01,
    )
    words = lines(
        "Word errors",
        "The share of the text's words that a transcriber heard wrongly. It needs the target's transcribe_url.",
        SHARE,
        Query("{{workload}}", mean("workload", "word_error_ratio", OF), colour(CONTROL)),
        empty="No transcriber: set transcribe_url",
        top=0.1,
    )
    replicas = lines(
        "RTF by replica (highest 10)",
        f"{RTF} One line apart from the rest is one slow replica.",
        TIMES,
        Query("{{replica}}", worst(10, by_replica("", metric("signal_level", OF, 'signal="rtf"')))),
    )
    return board(
        "speech",
        "Speech",
        "Whether speech keeps ahead of its listener.",
        (5, voices()),
        "Speech of $shown",
        (
            8,
            (14, lines("Real-time factor", RTF, TIMES, *against_normal("audio_rtf", "rtf"), top=1, limit=True)),
            heat("Real-time factor of each reply", RTF, TIMES, buckets("audio_rtf", OF), CONTROL),
        ),
        (
            8,
            (14, lines("First audio", first, SECONDS, *against_normal("ttft_seconds", "ttft"))),
            heat("First audio of each reply", first, SECONDS, buckets("ttft_seconds", OF), CONTROL),
        ),
        (
            8,
            (14, lines("First sound", sound, SECONDS, *against_normal("first_audible_seconds", "first_audible"))),
            heat("First sound of each reply", sound, SECONDS, buckets("first_audible_seconds", OF), CONTROL),
        ),
        (7, replicas, underruns, waiting, gap),
        (7, silence, length, clipping, words),
        variables=shown(SPEECH),
    )
