"""Long cases on real vLLM and SGLang, with a clock for their GPU. Run them on an otherwise idle machine.

Each starts its own servers, prints its figures, and exits with 1 if a claim does not hold.
"""

import argparse
import json
import math
import shutil
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from engine_processes import Daemon, daemon, engine, install, until
from engine_recordings import record as record_rounds
from gpu_clock import Settings
from users import Users, other_users

OLD_XGRAMMAR = "xgrammar==0.2.3"
ADDED_MASK_MS = 1.0
# About what a healthy mask and its request take.
OWN_MASK_MS = 0.06
MAX_PROBE_SECONDS = 45
MAX_HEALTHY_OVERHEAD = 0.05
MAX_HEALTHY_HARM = 0.01
MAX_FAULTY_HARM = 0.03
TPOT_BLOCKS = 10
MAX_USERS_ERROR = 0.1
USERS_SECONDS = 90
# The daemon's figure is of so much time before it.
READING_SECONDS = 15
MAX_RECORDING_BYTES = 1 << 20

# Whether each claim holds, and its words.
Claims = Iterator[tuple[bool, str]]


class Flags(argparse.Namespace):
    binary: str
    engine: str
    port: int
    minutes: float
    learn_minutes: float
    load: str
    folder: Path

    @property
    def second_port(self) -> int:
        return self.port and self.port + 1


def run_timed(*command: str) -> tuple[subprocess.CompletedProcess[str], float]:
    start = time.monotonic()
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False), time.monotonic() - start


def minutes_since(start: float) -> str:
    return f"{(time.monotonic() - start) / 60:.1f} minutes"


def probe_batches(binary: str, url: str) -> tuple[dict[str, Any], int, float]:
    """Runs the default probe. Returns the batch of each workload that has one, the exit code and the seconds."""
    result, seconds = run_timed(binary, "probe", "--url", url, "--format", "json")
    workloads = json.loads(result.stdout)["workloads"] if result.stdout else []
    for workload in workloads:
        batch = workload["batch"]
        words = f"no burst ({workload['no_batch']})"
        if batch:
            mask = f"{1e3 * batch['mask_seconds']:.2f} ms" if batch["mask_seconds"] else "hidden"
            words = f"overhead {batch['overhead_ratio']:.1%} at batch {batch['size']}, mask {mask}"
            words += f", headroom {batch['headroom_requests'] or 'not reached'}"
        print(f"     {workload['workload']}: {words}")
    return {one["workload"]: one["batch"] for one in workloads if one["batch"]}, result.returncode, seconds


def probe(flags: Flags) -> Claims:
    """the default probe, on a healthy server and with 1 ms added to each mask"""
    with engine(flags.engine, flags.port) as server:
        batches, code, seconds = probe_batches(flags.binary, server.url)
        yield code == 0, f"healthy: probe exits with {code}"
        yield seconds <= MAX_PROBE_SECONDS, f"healthy: it takes {seconds:.0f} s (limit: {MAX_PROBE_SECONDS} s)"
        is_free = bool(batches) and all(
            abs(batch["overhead_ratio"]) <= MAX_HEALTHY_OVERHEAD and batch["headroom_requests"] is None
            for batch in batches.values()
        )
        yield is_free, f"healthy: masks stay hidden, and each overhead is within {MAX_HEALTHY_OVERHEAD:.0%}"

        server.add_to_masks(ADDED_MASK_MS)
        batches, code, seconds = probe_batches(flags.binary, server.url)
        yield code == 0, f"slow masks: probe exits with {code} after {seconds:.0f} s"
        flat = batches.get("json-flat", {})
        mask_ms, true_mask_ms = 1e3 * (flat.get("mask_seconds") or 0), ADDED_MASK_MS + OWN_MASK_MS
        yield abs(mask_ms / true_mask_ms - 1) <= 0.25, f"slow masks: json-flat's is within 25% of {true_mask_ms} ms"
        headroom, true_headroom = flat.get("headroom_requests") or 0, Settings().step_ms / ADDED_MASK_MS
        yield abs(headroom / true_headroom - 1) <= 0.3, f"slow masks: its headroom is within 30% of {true_headroom:.0f}"


def gate_verdict(binary: str, old: str, new: str) -> tuple[int, str]:
    result, seconds = run_timed(binary, "gate", old, new)
    print(result.stdout)
    verdict = {0: "passes", 1: "fails", 3: "is undecided"}.get(result.returncode, f"exits with {result.returncode}")
    return result.returncode, f"the gate {verdict} after {seconds:.0f} s"


def gate(flags: Flags) -> Claims:
    """the gate fails vLLM on xgrammar 0.2.3, and passes equal busy servers"""
    with engine("vllm", flags.port) as old:
        with engine("vllm", flags.second_port, OLD_XGRAMMAR) as new:
            code, words = gate_verdict(flags.binary, old.url, new.url)
            yield code == 1, f"xgrammar 0.2.9 to 0.2.3: {words}"
        with engine("vllm", flags.second_port) as new, other_users(old.port), other_users(new.port):
            code, words = gate_verdict(flags.binary, old.url, new.url)
            yield code == 0, f"equal and busy: {words}"


@dataclass
class Tpot:
    mean: float
    standard_error: float


def measure_tpot(users: Users, minutes: float, title: str) -> Tpot:
    start = time.monotonic()
    time.sleep(60 * minutes)
    tpots, failures = users.tpots_since(start), sum(moment >= start for moment in users.failure_times)
    if failures or len(tpots) < TPOT_BLOCKS:
        sys.exit(f"engines: {title}: other users had {len(tpots)} replies and {failures} failures, so there is no TPOT")
    # Replies that run together are correlated, so the error comes from the means of consecutive blocks.
    size = len(tpots) // TPOT_BLOCKS
    means = [statistics.fmean(tpots[block * size : (block + 1) * size]) for block in range(TPOT_BLOCKS)]
    tpot = Tpot(statistics.fmean(tpots), statistics.stdev(means) / math.sqrt(TPOT_BLOCKS))
    print(f"     {title}: mean TPOT {1e3 * tpot.mean:.3f} ms, of {len(tpots)} replies")
    return tpot


def harm_claim(title: str, alone: Tpot, probed: Tpot, limit: float) -> tuple[bool, str]:
    added, error = probed.mean / alone.mean - 1, math.hypot(alone.standard_error, probed.standard_error) / alone.mean
    return added <= limit, f"{title}: probes add {added:.2%} (standard error: {error:.2%}; limit: {limit:.0%})"


def learn(watcher: Daemon, minutes: float) -> Claims:
    start = time.monotonic()
    has_learned = until(60 * minutes, watcher.has_baselines)
    yield (
        has_learned,
        f"the daemon {'has its baselines' if has_learned else 'still learns'} after {minutes_since(start)}",
    )


def harm(flags: Flags) -> Claims:
    """what the daemon adds to other users' mean TPOT on vLLM, healthy and with 1 ms added to each mask"""
    with engine("vllm", flags.port) as server, other_users(server.port) as users:
        alone = measure_tpot(users, flags.minutes, "healthy, without the daemon")
        with daemon(flags.binary, server.url, flags.second_port) as watcher:
            start = time.monotonic()
            yield from learn(watcher, flags.learn_minutes)
            if learning := users.tpots_since(start):
                print(f"     while it learned, probes added {statistics.fmean(learning) / alone.mean - 1:.2%}")
            probed = measure_tpot(users, flags.minutes, "healthy, with the daemon")
            yield harm_claim("healthy", alone, probed, MAX_HEALTHY_HARM)
            server.add_to_masks(ADDED_MASK_MS)
            probed = measure_tpot(users, flags.minutes, "slow masks, with the daemon")
            print(f"     pages: {sorted(watcher.pages())}")
        alone = measure_tpot(users, flags.minutes, "slow masks, without the daemon")
        yield harm_claim("slow masks", alone, probed, MAX_FAULTY_HARM)


def restart(flags: Flags) -> Claims:
    """busy vLLM restarts on xgrammar 0.2.3; the daemon pages, and explain names the headroom and a field"""
    install("vllm", OLD_XGRAMMAR)
    with ExitStack() as stack:
        first_run = stack.enter_context(ExitStack())
        server = first_run.enter_context(engine("vllm", flags.port))
        stack.enter_context(other_users(server.port))
        watcher = stack.enter_context(daemon(flags.binary, server.url, flags.second_port))
        yield from learn(watcher, flags.learn_minutes)
        pages = watcher.pages()
        yield not pages, f"pages before the restart: {sorted(pages)}"

        stopped = time.monotonic()
        first_run.close()
        stack.enter_context(engine("vllm", server.port, OLD_XGRAMMAR))
        print(f"     the restart took {minutes_since(stopped)}")
        start = time.monotonic()
        has_paged = until(60 * flags.minutes, lambda: "constraints_slower" in watcher.pages())
        yield has_paged, f"pages {minutes_since(start)} after the server is back: {sorted(watcher.pages())}"

        explanation = watcher.explain()
        print(explanation)
        # Only a finding's summary and places count. Its advice and the later paragraphs may have the same words.
        findings = [part.splitlines() for part in explanation.split("\n\n") if "  Since:" in part]
        names_headroom = any("outlast the forward pass" in lines[0] or "headroom" in lines[0] for lines in findings)
        yield names_headroom, "explain names the lost headroom"
        places = [line for lines in findings for line in lines if line.startswith("  Where:")]
        yield any("maxLength" in place for place in places), "explain names a field with maxLength"


def users(flags: Flags) -> Claims:
    """the users' TTFT and ITL that the daemon exports, against what the users measure, also with only four slots"""
    few_slots = {"vllm": "--max-num-seqs", "sglang": "--max-running-requests"}[flags.engine]
    for title, limit in (("healthy", []), ("four slots", [few_slots, "4"])):
        with ExitStack() as stack:
            server = stack.enter_context(engine(flags.engine, flags.port, flags=limit))
            others = stack.enter_context(other_users(server.port))
            watcher = stack.enter_context(daemon(flags.binary, server.url, flags.second_port))
            if not until(120, lambda: watcher.gauges("users_ttft_seconds")):  # noqa: B023
                sys.exit(f"engines: {title}: the daemon gives no figures of users")
            start, shown = time.monotonic(), {"ttft": list[float](), "itl": list[float]()}
            while time.monotonic() < start + USERS_SECONDS:
                for name, values in shown.items():
                    values += [value for _, value in watcher.gauges(f"users_{name}_seconds")]
                time.sleep(1)
            replies = [reply for reply in others.replies if reply.first >= start - READING_SECONDS]
        own = {
            "ttft": statistics.fmean(reply.first - reply.sent for reply in replies),
            "itl": sum(reply.last - reply.first for reply in replies) / sum(reply.tokens - 1 for reply in replies),
        }
        for name, values in shown.items():
            mean = statistics.fmean(values)
            words = f"{title}: {name} is {1e3 * mean:.1f} ms, and {1e3 * own[name]:.1f} ms by the users' own clocks"
            yield abs(mean / own[name] - 1) <= MAX_USERS_ERROR, words


def record(flags: Flags) -> Claims:
    """record the daemon's rounds while known faults come and go, as in tests/fixtures/recordings"""
    file = record_rounds(flags.binary, flags.engine, flags.load == "busy", flags.port, flags.folder)
    yield file.stat().st_size <= MAX_RECORDING_BYTES, f"{file} has {file.stat().st_size >> 10} KiB"


def parse_flags() -> Flags:
    parser = argparse.ArgumentParser("scripts/engines", description=__doc__)
    parser.add_argument("binary", help="the decodewatch program")
    cases = parser.add_subparsers(required=True, metavar="CASE")
    minutes = {harm: "the length of each of the four measurements", restart: "the longest wait for the page"}
    for case in (probe, gate, harm, restart, users, record):
        own = cases.add_parser(case.__name__, help=case.__doc__, description=case.__doc__)
        own.set_defaults(case=case)
        own.add_argument("--port", type=int, default=0, help="use this port and the next; default: any free ones")
        if case in (probe, users):
            own.add_argument("engine", choices=["vllm", "sglang"])
        if case is record:
            own.add_argument("engine", choices=["vllm", "sglang", "llama"])
            own.add_argument("load", choices=["quiet", "busy"])
            own.add_argument("folder", type=Path)
        if case in minutes:
            own.add_argument("--minutes", type=float, default=15, help=f"{minutes[case]}; default: %(default)s")
            own.add_argument(
                "--learn-minutes", type=float, default=60, help="the longest wait for baselines; default: %(default)s"
            )
    flags = parser.parse_args(namespace=Flags())
    if not shutil.which(flags.binary):
        parser.error(f"{flags.binary} is not a program; build it with cargo build --release")
    return flags


def main() -> None:
    flags = parse_flags()
    # Leaving by an exception stops the servers.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _frame: sys.exit(128 + received))
    all_hold, claims = True, flags.case(flags)
    try:
        for holds, words in claims:
            print("ok  " if holds else "FAIL", words)
            all_hold &= holds
    finally:
        claims.close()
    sys.exit(0 if all_hold else 1)


if __name__ == "__main__":
    main()
