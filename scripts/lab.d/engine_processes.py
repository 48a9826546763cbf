"""Starts and stops the engines and the daemon that the cases of scripts/engines need."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from random import Random

from gpu_clock import SETTINGS_PERIOD_SECONDS
from users import request, stream

LAB = str(Path(__file__).resolve().parent.parent / "lab")
START_SECONDS = 400
STOP_SECONDS = 10


def until(seconds: float, test: Callable[[], object]) -> bool:
    deadline = time.monotonic() + seconds
    while not test():
        if time.monotonic() >= deadline:
            return False
        time.sleep(1)
    return True


def get(port: int, path: str) -> str | None:
    with suppress(OSError, HTTPException), closing(HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
        connection.request("GET", path)
        reply = connection.getresponse()
        return reply.read().decode() if reply.status == 200 else None
    return None


def unused_port(wanted: int) -> int:
    """Any port if `wanted` is 0. It fails if the port is in use, so that no case probes another's server."""
    try:
        with socket.create_server(("127.0.0.1", wanted)) as listener:
            return int(listener.getsockname()[1])
    except OSError as error:
        sys.exit(f"engines: cannot use port {wanted}: {error.strerror}")


@contextmanager
def serving(command: list[str], port: int, route: str, env: dict[str, str]) -> Iterator[None]:
    """Waits until `route` answers. The program has a process group of its own, so its children end with it."""
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            command, env=os.environ | env, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
        try:
            answered = until(START_SECONDS, lambda: process.poll() is not None or get(port, route) is not None)
            if not answered or process.poll() is not None:
                log.seek(0)
                sys.exit(f"{log.read().decode(errors='replace')}\nengines: `{' '.join(command)}` did not start")
            yield
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(STOP_SECONDS)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def install(name: str, releases: str = "") -> None:
    subprocess.run([LAB, "install", name], env=os.environ | {"LAB_WITH": releases}, check=True)


@dataclass
class Engine:
    port: int
    settings: Path

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def set_clock(self, settings: dict[str, float]) -> None:
        self.settings.write_text(json.dumps(settings))
        time.sleep(2 * SETTINGS_PERIOD_SECONDS)

    def add_to_masks(self, ms: float) -> None:
        self.set_clock({"added_mask_ms": ms})


@contextmanager
def engine(name: str, port: int, releases: str = "", flags: Sequence[str] = ()) -> Iterator[Engine]:
    install(name, releases)
    with ExitStack() as stack:
        started = Engine(unused_port(port), Path(stack.enter_context(tempfile.TemporaryDirectory()), "settings.json"))
        env = {"LAB_SETTINGS": str(started.settings), "LAB_WITH": releases}
        stack.enter_context(serving([LAB, "serve", name, str(started.port), *flags], started.port, "/health", env))
        # The first schema also loads the grammar engine, which takes seconds. A flag may be there to break it.
        if not stream(started.port, request(Random(1), is_json=True)) and not flags:
            sys.exit(f"engines: {name} started, but failed its first request")
        yield started


@dataclass
class Daemon:
    binary: str
    port: int

    def gauges(self, name: str) -> list[tuple[dict[str, str], float]]:
        page = get(self.port, "/metrics")
        if page is None:
            sys.exit("engines: the daemon no longer answers")
        rows = re.findall(rf"^decodewatch_{name}\{{(.*)\}} (\S+)$", page, re.MULTILINE)
        return [(dict(re.findall(r'(\w+)="([^"]*)"', labels)), float(value)) for labels, value in rows]

    def has_baselines(self) -> bool:
        signals = {"overhead", "batch_overhead", "decode"}
        rows = [(labels["signal"], learning) for labels, learning in self.gauges("signal_learning")]
        return {row for row in rows if row[0] in signals} == {(name, 0) for name in signals}

    def pages(self) -> set[str]:
        """The causes of the open findings that page."""
        return {labels["cause"] for labels, is_open in self.gauges("finding") if is_open and labels["level"] == "page"}

    def explain(self) -> str:
        command = [self.binary, "explain", "--daemon", f"127.0.0.1:{self.port}"]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False).stdout


@contextmanager
def daemon_on(binary: str, flags: list[str], state: Path, port: int) -> Iterator[Daemon]:
    port = unused_port(port)
    command = [binary, "run", *flags, "--listen", f"127.0.0.1:{port}", "--state-dir", str(state)]
    with serving(command, port, "/metrics", {}):
        yield Daemon(binary, port)


@contextmanager
def daemon(binary: str, url: str, port: int) -> Iterator[Daemon]:
    """`run --url` with default settings, but for its own port and state folder."""
    with tempfile.TemporaryDirectory() as state, daemon_on(binary, ["--url", url], Path(state), port) as started:
        yield started
