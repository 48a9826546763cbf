"""Replays public incidents, and prints whether the gate and the daemon catch each, how soon, and with which cause.

It takes about an hour on two cores.
"""

import argparse
import json
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from engine_processes import Daemon, daemon_on, engine, serving, until, unused_port
from incidents import INCIDENTS, Incident, Server, Vllm

# Like the lab's engines: 60 tokens a second, and masks that hide behind the forward pass.
SIMULATED_GPU = "--itl-ms 16 --ttft-ms 30 --overhead 0 --mask-ms 0.05 --batch-slowdown 0.004 --jitter 0.01"
SIMULATED_AT_ONCE = 4
LEARN_SECONDS = 1800
PAGE_SECONDS = 600
# A keyword is tested in the first rounds after a restart, or not at all.
KEYWORD_SECONDS = 90


@dataclass
class Score:
    is_caught: bool
    words: str


@contextmanager
def started(binary: str, server: Server) -> Iterator[str]:
    """Gives its URL."""
    if isinstance(server, Vllm):
        with engine("vllm", 0, server.release, server.flags.split()) as running:
            running.set_clock(dict(server.clock))
            yield running.url
    else:
        words = f"{SIMULATED_GPU} {server.flags}".split()
        flags = [word for pair in dict(zip(words[::2], words[1::2])).items() for word in pair]
        port = unused_port(0)
        with serving([binary, "simulate", "--listen", f"127.0.0.1:{port}", *flags], port, "/health", {}):
            yield f"http://127.0.0.1:{port}"


def write_config(folder: Path, incident: Incident, url: str) -> Path:
    """The target keeps its name, so that a copy of the state fits a server on another port."""
    own = f"[workloads.own]\nschema = '{incident.schema()}'\n[probes.own]\nworkloads = ['own']\n"
    folder.mkdir(exist_ok=True)
    (folder / "c.toml").write_text(f"[targets.chat]\nurl = '{url}'\n{own if incident.properties else ''}")
    return folder / "c.toml"


def learn(binary: str, incident: Incident, url: str, folder: Path) -> None:
    """A quick schedule only shortens the wait. The incident is replayed on the default one."""

    def is_ready(watcher: Daemon) -> bool:
        if incident.properties:
            return sum(rounds for _, rounds in watcher.gauges("rounds_total")) >= 2
        return watcher.has_baselines()

    flags = ["--config", str(write_config(folder, incident, url)), "--schedule", "10s"]
    with daemon_on(binary, flags, folder / "state", 0) as watcher:
        if not until(LEARN_SECONDS, lambda: is_ready(watcher)) or watcher.pages():
            sys.exit(f"scorecard: the daemon did not learn a healthy server:\n{watcher.explain()}")


def score(found: set[str], true: str, start: float, missed: str) -> Score:
    right = found & set(true.split())
    names = ", ".join(f"`{name}`" for name in sorted(found))
    minutes = f"{(time.monotonic() - start) / 60:.1f} min"
    if not found:
        return Score(False, f"**missed**: {missed}")
    return Score(bool(right), f"{minutes}: {names}" if right else f"**wrong cause** after {minutes}: {names}")


def try_gate(binary: str, incident: Incident, urls: tuple[str, str], folder: Path) -> Score:
    command = [binary, "gate", *urls, "--config", str(write_config(folder, incident, urls[0])), "--format", "json"]
    command += ["--within", f"{KEYWORD_SECONDS}s"] if incident.properties else []
    start = time.monotonic()
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if not result.stdout:
        sys.exit(f"scorecard: the gate gave no verdict:\n{result.stderr}")
    gate = json.loads(result.stdout)
    failed = {row["figure"] for row in gate["figures"] if row["verdict"] == "fail"}
    return score(failed, incident.figures, start, gate["verdict"])


def try_daemon(binary: str, incident: Incident, url: str, folder: Path) -> Score:
    patience = KEYWORD_SECONDS if incident.properties else PAGE_SECONDS
    with daemon_on(binary, ["--config", str(write_config(folder, incident, url))], folder / "state", 0) as watcher:
        start = time.monotonic()
        until(patience, watcher.pages)
        named = "no page, but it names the keyword" if watcher.gauges("unenforced_keywords") else "no page"
        return score(watcher.pages(), incident.causes, start, named)


def replay(binary: str, incident: Incident, old: str, learned: Path) -> list[Score]:
    assert incident.faulty
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name, "run")
        if incident.properties:
            learn(binary, incident, old, folder)
        else:
            shutil.copytree(learned, folder)
        with started(binary, incident.faulty) as new:
            of_daemon = try_daemon(binary, incident, new, folder)
            if isinstance(incident.faulty, Vllm):
                scores = [try_gate(binary, incident, (old, new), folder), of_daemon]
            else:
                # Other replays run at the same time, so this one has an old server of its own.
                with started(binary, incident.before()) as own:
                    scores = [try_gate(binary, incident, (own, new), folder), of_daemon]
    print(row(incident, scores), file=sys.stderr)
    return scores


def replay_all(binary: str, healthy: Server, incidents: list[Incident]) -> dict[str, list[Score]]:
    """They all start from one healthy server, which is learned once."""
    with tempfile.TemporaryDirectory() as name, started(binary, healthy) as old:
        for incident in [one for one in incidents if not one.properties][:1]:
            learn(binary, incident, old, Path(name))
        with ThreadPoolExecutor(1 if isinstance(healthy, Vllm) else SIMULATED_AT_ONCE) as pool:
            scores = pool.map(lambda incident: replay(binary, incident, old, Path(name)), incidents)
            return dict(zip((incident.reports for incident in incidents), scores))


def row(incident: Incident, scores: list[Score]) -> str:
    cells = [incident.faulty.words(), *(one.words for one in scores)] if incident.faulty else ["not replayed"]
    return f"| {' | '.join([incident.reports, incident.what, *cells, *['**missed**'] * (3 - len(cells))])} |"


def main() -> None:
    parser = argparse.ArgumentParser("scripts/scorecard", description=__doc__)
    parser.add_argument("binary", help="the decodewatch program")
    parser.add_argument("reports", nargs="*", help="only these, such as xgrammar#852")
    flags = parser.parse_args()
    chosen = [one for one in INCIDENTS if not flags.reports or any(name in one.reports for name in flags.reports)]
    if not shutil.which(flags.binary) or not chosen:
        parser.error("give a built program, and reports that scripts/lab.d/incidents.py lists")
    # Leaving by an exception stops the servers.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _frame: sys.exit(128 + received))
    groups: dict[Server, list[Incident]] = {}
    for incident in chosen:
        if incident.faulty:
            groups.setdefault(incident.before(), []).append(incident)
    with ThreadPoolExecutor(max(1, len(groups))) as pool:
        parts = pool.map(lambda group: replay_all(flags.binary, *group), groups.items())
        scores = {reports: found for part in parts for reports, found in part.items()}
    print(
        "| Reports | What happened | Replayed on | `gate` fails after | The daemon pages after |\n|---|---|---|---|---|"
    )
    for incident in chosen:
        print(row(incident, scores.get(incident.reports, [])))
    by_gate, by_daemon = (sum(found[side].is_caught for found in scores.values()) for side in (0, 1))
    caught = sum(any(one.is_caught for one in found) for found in scores.values())
    print(f"\n{caught} of {len(chosen)} are caught: {by_gate} by the gate, and {by_daemon} by the daemon.")


if __name__ == "__main__":
    main()
