"""Records the daemon's rounds on a real engine, while faults of a known size come and go."""

import gzip
import json
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from pathlib import Path

from engine_processes import engine, serving, unused_port
from gpu_clock import Settings
from users import other_users

CONFIG = "[targets.{name}]\nurl = '{url}'\n[probes.p]\nworkloads = ['json-flat']\nschedule = '100ms'\n"
MAX_ROUND_SECONDS = 120
# The share of their speed that tokens lose in a fault.
LOSS = 0.15


@dataclass
class Phase:
    rounds: int
    # The cause that must page, if any may.
    pages: str | None = None
    # What differs from the healthy server.
    settings: dict[str, float] = field(default_factory=dict)


def phases(name: str, step_ms: float) -> list[Phase]:
    """Those that follow the first. llama.cpp adds each mask to its step, and the others hide one mask behind it."""
    if name == "llama":
        return [Phase(20, "constraints_slower", {"added_mask_ms": round(step_ms * LOSS / (1 - LOSS), 2)}), Phase(20)]
    slower = Phase(20, "decoding_slower", {"step_ms": round(Settings().step_ms / (1 - LOSS), 2)})
    return [slower, Phase(15), Phase(15, "constraints_slower", {"added_mask_ms": 1}), Phase(12)]


def wait_for_rounds(file: Path, count: int) -> None:
    seen, last = 0, time.monotonic()
    while (now := file.read_bytes().count(b"\n")) < count:
        if now > seen:
            seen, last = now, time.monotonic()
        if time.monotonic() > last + MAX_ROUND_SECONDS:
            sys.exit(f"engines: round {seen + 1} did not come")
        time.sleep(0.05)


def record(binary: str, name: str, is_busy: bool, port: int, folder: Path) -> Path:
    """Writes the rounds, and beside them what was done to the server. Returns the file of rounds."""
    with ExitStack() as stack:
        server, work = stack.enter_context(engine(name, port)), Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if is_busy:
            # On one core, llama.cpp would spend all of its time on long prompts.
            few = name == "llama"
            stack.enter_context(other_users(server.port, 2, 0, 20) if few else other_users(server.port))
        rounds, listen = work / "rounds.jsonl", unused_port(port and port + 1)
        (work / "c.toml").write_text(CONFIG.format(name=name, url=server.url))
        flags = [f"--config={work}/c.toml", f"--state-dir={work}", f"--listen=127.0.0.1:{listen}", f"--record={rounds}"]
        stack.enter_context(serving([binary, "run", *flags], listen, "/metrics", {}))

        done = [Phase(50)]
        wait_for_rounds(rounds, done[0].rounds)
        steps = [
            json.loads(line)["round"]["constrained"]["step_seconds"] for line in rounds.read_text().splitlines()[:-1]
        ]
        for phase in phases(name, 1e3 * statistics.median(filter(None, steps))):
            server.settings.write_text(json.dumps(phase.settings))
            done.append(phase)
            wait_for_rounds(rounds, sum(one.rounds for one in done))
        lines = rounds.read_bytes().splitlines(keepends=True)[: sum(one.rounds for one in done)]

    stem = f"{name}-{'busy' if is_busy else 'quiet'}"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{stem}.json").write_text(json.dumps({"phases": list(map(asdict, done))}, indent=2) + "\n")
    (folder / f"{stem}.jsonl.gz").write_bytes(gzip.compress(b"".join(lines), mtime=0))
    return folder / f"{stem}.jsonl.gz"
