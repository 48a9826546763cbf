"""What must hold after the faults. Each check yields findings: whether it passed, and its figures."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise
from statistics import median

from faults import Fault
from world import STEADY, Json, World, key

Findings = Iterator[tuple[bool, str]]

# A round that began while its server was slow has ended this many seconds later.
LONGEST_ROUND = 10
LONGEST_SILENCE = 20
# What the daemon may keep of a removed target's two series until the retention ends.
KEPT_MIB = 2 * 16 / 1024
# By how much each may rise: a share, and an amount.
LEVEL = {
    "memory (MiB)": (0.05, 1.0),
    "descriptors": (0, 8),
    "threads": (0, 3),
    "async tasks": (0, 8),
    # One replica's, which may be delisted for most of a short run's third.
    "metric series": (0, 400),
}


def is_grave(cause: str) -> bool:
    return cause not in ("busy", "prober_starved")


def faults_were_met(faults: list[Fault]) -> Findings:
    for fault in faults:
        if not fault.lacks:
            yield fault.met > 0, f"{fault.name}: made {fault.made} times, and seen to be met {fault.met} times"


def no_round_is_missing(world: World, rounds: list[Json], least: int) -> Findings:
    stored = Counter(map(key, rounds))
    discarded = sum(round_["discarded"] for round_ in rounds)
    yield len(rounds) >= least, f"{len(rounds)} rounds stored ({least} wanted), {discarded} of them discarded"
    yield len(stored) == len(rounds), f"{len(rounds) - len(stored)} rounds stored twice"
    missing = sorted(world.shown - stored.keys())
    yield not missing, f"{len(missing)} of {len(world.shown)} rounds seen in the status are missing {missing[:3] or ''}"


def no_alarm_is_false(world: World, events: list[Json]) -> Findings:
    def is_alarm(event: Json) -> bool:
        return event["state"] == "regressed" or (event["state"] == "finding" and is_grave(event["cause"]))

    def is_true(event: Json) -> bool:
        times = world.machine.true_times(datetime.fromisoformat(event["time"]).timestamp())
        failing = world.failing[event["target"]] if event["cause"] == "requests_failing" else []
        spans = world.slow[event["target"]] + failing
        return any(start <= at <= end + LONGEST_ROUND for start, end in spans for at in times)

    alarms = list(filter(is_alarm, events))
    false = [event for event in alarms if not is_true(event)]
    yield not false, f"{len(false)} of {len(alarms)} alarms and findings came while their server was well"
    for event in false[:10]:
        yield False, f"{event['time']} {event['target']} {event['workload']}: {event['message']}"
    signals = [signal for target in STEADY for signal in world.signals(target)]
    judged = sum(not signal["learning"] for signal in signals)
    yield 0 < judged == len(signals), f"{judged} of the steady targets' {len(signals)} signals were able to alarm"
    relearned = sum(event["state"] == "new_baseline" for event in events)
    yield not relearned, f"{relearned} baselines were begun again"


def nothing_was_forgotten_or_misplaced(world: World, history: Json) -> Findings:
    yield not world.lapses, f"{len(world.lapses)} alarms, pauses or rows were not kept {world.lapses[:3] or ''}"
    failures = [round_["failure"] for round_ in history["rounds"] if round_["target"] in STEADY and round_["failure"]]
    refused = sum(failure["outcome"] == "connect" for failure in failures)
    yield not refused, f"{refused} rounds blamed a steady server for a connection that failed"
    last = {(*key(event)[:-1], event["signal"], event["cause"]): event["state"] for event in history["events"]}
    stored = sorted((of[0], of[1], of[-1]) for of, state in last.items() if state == "finding" and is_grave(of[-1]))
    shown = [
        (of["target"], of["replica"], of["cause"]) for replica in world.replicas_of() for of in replica["findings"]
    ]
    shown = sorted(finding for finding in shown if is_grave(finding[-1]))
    yield (
        stored == shown,
        f"open findings at the end: {stored or 'none'} in the history, {shown or 'none'} in the status",
    )


def probing_never_ceased(world: World, end: float) -> Findings:
    heard = {series: times for series, times in world.heard.items() if series[0] in [*STEADY, "by-cron"]}
    silence, series = max((b - a, series) for series, times in heard.items() for a, b in pairwise([*times, end]))
    yield silence < LONGEST_SILENCE, f"the longest wait for a round of a healthy target: {silence:.1f} s ({series[0]})"


def troubles(world: World) -> list[str]:
    """What has not gone back to normal."""
    found = [] if world.status["store"]["up"] else ["the store is down"]
    for series in world.series():
        if not series["last_round"] or series["last_round"]["failure"] or series["skipped"]:
            found.append(f"{series['target']} has no good round")
        if any(signal["regressed"] for signal in series["signals"]):
            found.append(f"{series['target']} still alarms")
    if {replica["replica"] for replica in world.replicas_of("found-in-file")} != world.replicas:
        found.append("the replicas are not those listed")
    if any('target="visitor-' in row and world.visitor not in row for row in world.metric_rows()):
        found.append("a removed target still has metrics")
    return found


def usage_is_level(samples: list[dict[str, float]]) -> Findings:
    """The first third of the last daemon's life is its warm-up."""
    third = len(samples) // 3

    def medians(name: str) -> list[float]:
        return [median(sample[name] for sample in part) for part in (samples[third:-third], samples[-third:])]

    removed_before, removed_after = medians("removed targets")
    for name, (share, amount) in LEVEL.items():
        middle, last = medians(name)
        kept = KEPT_MIB * (removed_after - removed_before) if name == "memory (MiB)" else 0
        # Counts rise and fall with the faults, one of which can fill most of a short run's third.
        usual = middle if share else max(sample[name] for sample in samples[third:-third])
        most = usual * (1 + share) + amount + kept
        yield last <= most, f"{name}: {middle:.5g} in the middle third, {last:.5g} in the last ({most:.5g} allowed)"
