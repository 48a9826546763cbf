"""The servers, the daemon that watches them, and a record of what it showed."""

import contextlib
import json
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from machine import HOST, Machine, replace
from programs import Program
from relay import Relay, make_certificates
from uptime import Uptime

Json = dict[str, Any]
# Target, replica, probe, workload and time.
RoundKey = tuple[str, ...]
Spans = dict[str, list[tuple[float, float]]]

SPEED = {"ttft_ms": 20, "itl_ms": 4, "overhead": 0.2}
# No fault is ever aimed at these, or at their server.
STEADY = [f"steady-{number}" for number in range(7)]
# Only these are ever made slow.
SLOWED = ["hangs", "crawls", "constraints-crawl"]
PROBE = "requests = 1\nmax_tokens = 20\ntimeout = '3s'\nstall_timeout = '2s'"


def hold(seconds: float, is_met: Callable[[], object], longest: float = 15) -> bool:
    """Waits for `seconds`, and then up to `longest` if the fault has not yet been met."""
    start, met = time.monotonic(), False
    while time.monotonic() - start < (seconds if met else longest):
        time.sleep(0.1)
        met = met or bool(is_met())
    return met


@contextlib.contextmanager
def timed(spans: list[tuple[float, float]]) -> Iterator[None]:
    start = time.time()
    yield
    spans.append((start, time.time()))


def key(round_: Json) -> RoundKey:
    return tuple(round_[name] for name in ("target", "replica", "probe", "workload", "time"))


class World:
    def __init__(self, binary: str, machine: Machine, cleanup: contextlib.ExitStack) -> None:
        self.binary, self.machine, self.folder = binary, machine, machine.folder
        self.servers: dict[str, Program] = {}
        for name in ["steady", "spare-1", "spare-2", "slower", "bursts", "restarts", "errs", *SLOWED]:
            flags = [f"--{setting.replace('_', '-')}={value}" for setting, value in SPEED.items()]
            self.servers[name] = Program([binary, "simulate", "--noise=0.02", *flags], self.folder / "servers.log", {})
            cleanup.callback(self.servers[name].kill)
        self.servers["slower"].ask("/set?itl_ms=4.5")
        self.servers["bursts"].ask("/set?itl_ms=20")
        make_certificates(self.folder)
        self.relays = {
            "resets": Relay(self.servers["spare-1"].port),
            "junk": Relay(self.servers["spare-1"].port),
            "tls": Relay(self.servers["spare-2"].port, self.folder),
        }
        for relay in self.relays.values():
            cleanup.callback(relay.close)

        # Held while the configuration is changed, and while the daemon is signalled or asked.
        self.editing, self.handling = threading.Lock(), threading.RLock()
        # Held by a fault of the disk, the clock or the process's limits that another such would hide. It comes first.
        self.exclusive = threading.Lock()
        self.visitor, self.visitors = "visitor-0", 0
        self.removed: set[str] = set()
        # What the daemon should have kept or done, and did not.
        self.lapses: list[str] = []
        self.uptime = Uptime()
        replace(self.folder / "key", "soak-key")
        self.list_unlike(["steady", "slower"])
        self.list_replicas(["spare-1", "spare-2"])
        self.configure()
        self.state = machine.disk / "state"
        command = [binary, "run", f"--config={self.folder}/soak.toml", f"--state-dir={self.state}"]
        self.daemon = Program(command, self.folder / "daemon.log", machine.environment())
        cleanup.callback(self.daemon.kill)

        self.status: Json = {}
        self.shown: set[RoundKey] = set()
        self.kills_on_a_full_disk = 0
        # For each series, when it showed each round.
        self.heard: dict[RoundKey, list[float]] = defaultdict(list)
        # For each target, the spans of true time in which it was slow.
        self.slow: Spans = defaultdict(list)
        # And those in which its requests were made to fail.
        self.failing: Spans = defaultdict(list)
        self.look()

    def configure(self, more: str = "") -> None:
        def local(port: int) -> str:
            return f"url = 'http://127.0.0.1:{port}'"

        steady = self.servers["steady"].port
        named = f"url = 'http://{HOST}:{steady}'" if self.machine.isolated else local(steady)
        targets = {name: local(steady) for name in [*STEADY, self.visitor]}
        targets |= {name: local(self.servers[name].port) for name in ("restarts", "errs")}
        targets |= {
            "resets": local(self.relays["resets"].port),
            "junk": local(self.relays["junk"].port),
            "tls": f"url = 'https://127.0.0.1:{self.relays['tls'].port}'\nca_file = 'ca.pem'",
            "named": named,
            "found-by-name": f"{named}\ndiscover_dns = true",
            "found-in-file": f"{local(steady)}\nfile_sd = ['replicas*.json']",
            "unlike": f"{local(steady)}\nfile_sd = ['unlike.json']",
            "keyed": f"{local(steady)}\napi_key_file = 'key'",
            "paused": local(steady),
        }
        probes = {
            "pair": (list(targets), ["json-flat", "grammar"], "1s"),
            "quick": ([name for name in SLOWED if name not in self.removed], ["json-flat"], "400ms"),
            "cron": (["by-cron"], ["regex"], "* * * * * *"),
            "bursts": (["bursts"], ["json-flat"], "2s"),
        }
        targets |= {name: local(self.servers[name].port) for name in [*SLOWED, "bursts"]} | {"by-cron": local(steady)}
        tables = [f"[targets.{name}]\n{keys}" for name, keys in targets.items() if name not in self.removed]
        for name, (probed, workloads, schedule) in probes.items():
            # A simulator whose steps take 4 ms has no CPU for a burst here, and so would really be slower in one.
            keys = f"{PROBE}\nconcurrency = {'burst' if name == 'bursts' else 1!r}"
            tables += [f"[probes.{name}]\ntargets = {probed}\nworkloads = {workloads}\nschedule = '{schedule}'\n{keys}"]
        replace(self.folder / "soak.toml", "\n".join([*tables, more]))

    def list_replicas(self, servers: list[str]) -> None:
        self.replicas = {f"127.0.0.1:{self.servers[name].port}" for name in servers}
        replace(self.folder / "replicas.json", json.dumps([{"targets": sorted(self.replicas)}]))

    def list_unlike(self, servers: list[str]) -> None:
        names = [f"127.0.0.1:{self.servers[name].port}" for name in servers]
        replace(self.folder / "unlike.json", json.dumps([{"targets": names}]))

    def post(self, route: str) -> str:
        with self.handling:
            return self.daemon.ask(f"/api/v1/{route}", "POST")

    def expect(self, holds: object, lapse: str) -> bool:
        if not holds:
            self.lapses.append(lapse)
        return bool(holds)

    def look(self) -> None:
        """Notes each series' last round. The status comes from the daemon's memory, not from its history."""
        with self.handling:
            self.status = json.loads(self.daemon.ask("/api/v1/status"))
            new = {key(round_) for round_ in self.last_rounds()} - self.shown
            self.shown |= new
            for round_key in new:
                self.heard[round_key[:-1]].append(self.uptime.now())

    def replicas_of(self, target: str | None = None) -> list[Json]:
        return [replica for replica in self.status["targets"] if target in (None, replica["target"])]

    def series(self, target: str | None = None) -> list[Json]:
        return [series for replica in self.replicas_of(target) for series in replica["series"]]

    def last_rounds(self, target: str | None = None) -> list[Json]:
        return [series["last_round"] for series in self.series(target) if series["last_round"]]

    def heard_of(self, target: str) -> list[float]:
        return [time for series, times in list(self.heard.items()) if series[0] == target for time in times]

    def signals(self, target: str | None = None) -> list[Json]:
        return [signal for series in self.series(target) for signal in series["signals"]]

    def metric_rows(self) -> list[str]:
        with self.handling:
            return [row for row in self.daemon.ask("/metrics").splitlines() if not row.startswith("#")]

    @contextlib.contextmanager
    def slowed(self, target: str, **settings: object) -> Iterator[None]:
        with timed(self.slow[target]), self.changed(target, **settings):
            yield

    @contextlib.contextmanager
    def changed(self, server: str, **settings: object) -> Iterator[None]:
        def send(values: Json) -> None:
            self.servers[server].ask("/set?" + "&".join(f"{name}={value}" for name, value in values.items()))

        send(settings)
        yield
        send({**SPEED, "fault": "none", "fault_rate": 1})
