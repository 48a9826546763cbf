"""A fault for each critical alert. Each has a target or a cluster of its own, so all can run side by side."""

import http.server
import re
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from site_processes import Server, Site


@dataclass
class Fault:
    # The alerts' `target`, or for DecodewatchAbsent its `cluster`.
    name: str
    alerts: list[str]
    begin: Callable[[], object]
    end: Callable[[], object]
    is_ready: Callable[[], bool] = lambda: True
    is_scripted: bool = False


@dataclass
class Finding:
    """The simulator's settings that cause a finding, and those that end it."""

    cause: str
    alerts: list[str]
    healthy: str
    faulty: str
    workload: str = "json-flat"
    # The signal whose baseline it needs.
    signal: str | None = None
    probe: dict[str, object] = field(default_factory=dict)
    # Whether the daemon opens and ends it within seconds.
    is_quick: bool = False


FINDINGS = [
    Finding("constraints_slower", ["ConstrainedDecodingRegressed"], "overhead=0.2", "overhead=0.7", signal="overhead"),
    Finding("decoding_slower", ["DecodingRegressed"], "itl_ms=10", "itl_ms=30", "text", "decode"),
    Finding("first_token_later", ["TtftRegressed"], "ttft_ms=50", "ttft_ms=500", "text", "ttft"),
    Finding("compile_slower", ["CompileRegressed"], "compile_ms=0", "compile_ms=500", "json-unique", "ttft"),
    Finding(
        "more_bad_answers",
        ["BadAnswersRegressed"],
        "fault=none",
        "fault=no-call",
        "agent-turn",
        "bad_answers",
        {"max_tokens": 128},
    ),
    Finding("prefill_slower", ["PrefillRegressed"], "own_prefill_ms=200", "own_prefill_ms=800", "long", "prefill"),
    Finding(
        "prefix_cache_lost",
        ["PrefixCacheRegressed"],
        "own_prefill_ms=300&prefix_cache=true",
        "prefix_cache=false",
        "long",
        "prefix_cache",
    ),
    Finding(
        "speech_slower", ["SpeechRegressed", "SpeechBehindRealTime"], "character_ms=10&rtf=0.3", "rtf=2", "tts", "rtf"
    ),
    Finding(
        "speculation_worse",
        ["SpeculationRegressed"],
        "itl_ms=20&draft_acceptance=0.9",
        "draft_acceptance=0.2",
        "json-open",
        "tokens_per_step",
        {"max_tokens": 96},
    ),
    Finding(
        "output_held_back",
        ["OutputHeldBack"],
        "fault=none",
        "fault=held-arguments",
        "tool-text",
        "overhead",
        {"max_tokens": 256},
    ),
    Finding("overloaded", ["Overloaded"], "waiting=0", "waiting=30"),
    Finding(
        "requests_failing", ["RequestsFailing", "GoodputBudgetBurn"], "fault=none", "fault=error-500", is_quick=True
    ),
    Finding("not_enforced", ["EnforcementLost"], "enforce=true", "enforce=false", is_quick=True),
    Finding("down", ["TargetDown"], "fault=none", "fault=unavailable", is_quick=True),
]
PROBE: dict[str, object] = {"requests": 1, "concurrency": 1, "max_tokens": 24}


def value(page: str, metric: str, *labels: str) -> float | None:
    """The highest value of the series that have these labels."""
    rows = re.findall(rf"^decodewatch_{metric}{{(.*)}} (\S+)$", page, re.MULTILINE)
    return max((float(number) for has, number in rows if all(label in has for label in labels)), default=None)


class ScriptedDaemon(http.server.ThreadingHTTPServer):
    """A page of metrics, for the findings that the simulator cannot cause, or not in the time given."""

    def __init__(self, site: Site) -> None:
        self.rows: dict[str, str] = {}
        rows = self.rows

        class Page(http.server.BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                self.send_response(200)
                self.send_header("Content-Type", "text/plain; version=0.0.4")
                self.end_headers()
                self.wfile.write("".join(list(rows.values())).encode())

            def log_message(self, format: str, *args: object) -> None:
                pass

        super().__init__(("127.0.0.1", site.port()), Page)
        threading.Thread(target=self.serve_forever, daemon=True).start()
        site.scrape(f"127.0.0.1:{self.server_port}", "main")

    def fault(self, cause: str, alerts: list[str]) -> Fault:
        target = f'target="{cause}"'
        healthy = self.rows[cause] = f"decodewatch_target_labels{{{target}}} 1\n"
        finding = f'{target},cause="{cause}",level="page"'
        faulty = (
            f'{healthy}decodewatch_finding_alert_ratio{{{finding},output="text"}} 0.4\n'
            f"decodewatch_finding_since_timestamp_seconds{{{finding}}} {time.time()}\n"
        )
        if "SpeechBehindRealTime" in alerts:
            healthy += f'decodewatch_signal_level{{{target},signal="rtf"}} 0.3\n'
            faulty += f'decodewatch_signal_level{{{target},signal="rtf"}} 1.5\n'
        return Fault(
            cause,
            alerts,
            lambda: self.rows.update({cause: faulty}),
            lambda: self.rows.update({cause: healthy}),
            is_scripted=True,
        )


class Fleet:
    """One daemon with a target for each fault."""

    def __init__(self, site: Site, schedule: str) -> None:
        self.site, self.schedule = site, schedule
        self.targets: dict[str, object] = {}
        self.probes: dict[str, object] = {}
        self.daemon: Server | None = None
        self.page, self.read_at = "", 0.0

    def add(self, name: str, target: dict[str, object], workload: str, probe: dict[str, object]) -> None:
        self.targets[name] = {**target, "labels": {"team": "search"}}
        self.probes[name] = {**PROBE, "targets": [name], "workloads": [workload], "schedule": self.schedule, **probe}

    def start(self) -> None:
        config: dict[str, object] = {
            # Only a large change counts, because the test machine's own noise is real.
            "detector": {"min_change": 0.3},
            "workloads": {"long": {"kind": "text", "long_prompt_tokens": 1000}},
            "targets": self.targets,
            "probes": self.probes,
        }
        self.daemon = self.site.daemon("fleet", "main", config)

    def has_learned(self, name: str, signal: str | None) -> bool:
        # Every fault asks, so one reading serves for a while.
        if self.daemon and time.monotonic() > self.read_at + 3:
            self.page, self.read_at = self.daemon.get("/metrics"), time.monotonic()
        page, target = self.page, f'target="{name}"'
        if signal:
            return value(page, "signal_learning", target, f'signal="{signal}"') == 0
        return (value(page, "rounds_total", target) or 0) >= 5

    def finding(self, of: Finding) -> Fault:
        simulator = self.site.simulator(of.cause, of.healthy)
        self.add(of.cause, {"url": f"http://{simulator.address}"}, of.workload, of.probe)
        return Fault(
            of.cause,
            of.alerts,
            lambda: simulator.get(f"/set?{of.faulty}"),
            lambda: simulator.get(f"/set?{of.healthy}"),
            lambda: self.has_learned(of.cause, of.signal),
        )

    def discovered(self, name: str, count: int) -> tuple[list[Server], Callable[[list[Server]], object]]:
        """The replicas of a new target, and a function that changes its list."""
        replicas = [self.site.simulator(f"{name}-{number}") for number in range(count)]

        def list_replicas(listed: list[Server]) -> None:
            self.site.write(f"{name}.json", [{"targets": [replica.address for replica in listed]}])

        list_replicas(replicas)
        self.add(name, {"url": f"http://{replicas[0].address}", "file_sd": [f"{name}.json"]}, "text", {})
        return replicas, list_replicas

    def slow_replica(self) -> Fault:
        [slow, *_], _ = self.discovered("slow_replica", 3)
        return Fault(
            "slow_replica",
            ["SlowReplica"],
            lambda: slow.get("/set?itl_ms=30"),
            lambda: slow.get("/set?itl_ms=10"),
            lambda: self.has_learned("slow_replica", "decode"),
        )

    def no_replicas(self) -> Fault:
        replicas, list_replicas = self.discovered("no_replicas", 1)
        return Fault("no_replicas", ["NoReplicas"], lambda: list_replicas([]), lambda: list_replicas(replicas))


def rollout(site: Site, schedule: str) -> Fault:
    """A slower revision replaces the good one, and is rolled back."""
    pods: list[Server] = []

    def deploy(revision: str, settings: str) -> None:
        name = f"pod-{len(pods)}"
        target = {"url": f"http://{site.simulator(name, settings).address}", "labels": {"revision": revision}}
        probe = {**PROBE, "workloads": ["json-flat"], "schedule": schedule}
        for old in pods[-1:]:
            site.scrape(old.address, None)
            old.stop()
        pods.append(site.daemon(name, "sidecars", {"targets": {"rollout": target}, "probes": {"p": probe}}))

    deploy("good", "itl_ms=10")
    return Fault(
        "rollout",
        ["RolloutSlower"],
        lambda: deploy("slow", "itl_ms=25"),
        lambda: deploy("good", "itl_ms=10"),
        lambda: (value(pods[0].get("/metrics"), "revision_rounds", 'signal="decode"') or 0) >= 20,
    )


def missing_daemons(site: Site) -> list[Fault]:
    """One daemon stops, and another leaves service discovery. The other clusters keep theirs."""
    target = {"url": f"http://{site.simulator('idle').address}"}
    config: dict[str, object] = {"targets": {"idle": target}, "probes": {"p": {**PROBE, "workloads": ["text"]}}}
    stopped, unlisted = site.daemon("stopped", "stopped", config), site.daemon("unlisted", "unlisted", config)
    return [
        Fault("stopped", ["Absent"], stopped.stop, stopped.start),
        Fault(
            "unlisted",
            ["Absent"],
            lambda: site.scrape(unlisted.address, None),
            lambda: site.scrape(unlisted.address, "unlisted"),
        ),
    ]


def prepare(site: Site, hurried: bool) -> list[Fault]:
    schedule = "500ms" if hurried else "2s"
    fleet, scripted = Fleet(site, schedule), ScriptedDaemon(site)
    faults = [
        scripted.fault(one.cause, one.alerts) if hurried and not one.is_quick else fleet.finding(one)
        for one in FINDINGS
    ]
    faults += [
        scripted.fault("slow_replica", ["SlowReplica"]) if hurried else fleet.slow_replica(),
        # The simulator has no scheduler whose CPU could be saturated.
        scripted.fault("cpu_saturated", ["ServerBottleneck"]),
        fleet.no_replicas(),
        rollout(site, schedule if hurried else "5s"),
        *missing_daemons(site),
    ]
    fleet.start()
    return faults
