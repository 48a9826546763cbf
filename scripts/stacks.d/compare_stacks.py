"""Checks that every critical alert fires and ends alike on Prometheus 2, Prometheus 3 and VictoriaMetrics.

It exits with 0 if all is well, 1 if a check failed, and 3 if none failed but a stack could not be installed.
"""

import argparse
import re
import shutil
import signal
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import alert_faults
import rule_tests
from alert_faults import Fault
from monitoring_stacks import DEFAULT, HURRIED, KINDS, PROMPT, Json, Stack, hurried_rules, prometheus3
from site_processes import SHIPPED, Site, lab_folder

MAX_SIDECAR_SERIES = 700


@dataclass
class Sighting:
    """One alert on one stack. The times count from the fault's beginning, and from its end."""

    fired: float | None = None
    ended: float | None = None
    notes: Json = field(default_factory=dict)


class Trial:
    """Begins a fault, and ends it once its alerts fire on every stack."""

    def __init__(self, fault: Fault, stacks: list[Stack]) -> None:
        self.fault = fault
        self.seen = {alert: {stack: Sighting() for stack in stacks} for alert in fault.alerts}
        self.began: float | None = None
        self.ended: float | None = None
        self.faults: set[str] = set()

    def sightings(self) -> list[Sighting]:
        return [one for of_alert in self.seen.values() for one in of_alert.values()]

    def is_done(self) -> bool:
        return all(one.ended is not None for one in self.sightings())

    def find(self, name: str, firing: list[Json]) -> list[Json]:
        named = [alert for alert in firing if alert["labels"]["alertname"] == f"Decodewatch{name}"]
        return [one for one in named if one["labels"].get("target", one["labels"].get("cluster")) == self.fault.name]

    def step(self, firing: dict[Stack, list[Json]], now: float) -> None:
        if self.began is None:
            is_quiet = not any(self.find(name, alerts) for name in self.seen for alerts in firing.values())
            if is_quiet and self.fault.is_ready():
                self.fault.begin()
                self.began = now
            return
        for name, of_alert in self.seen.items():
            for stack, seen in of_alert.items():
                found = self.find(name, firing[stack])
                if len(found) > 1:
                    self.faults.add(f"{name} fired {len(found)} times at once on {stack.name}")
                if found and seen.fired is None:
                    seen.fired = now - self.began
                if found and self.ended is None:
                    seen.notes = found[0]["annotations"]
                if found and seen.ended is not None:
                    self.faults.add(f"{name} fired again on {stack.name}")
                if not found and seen.fired is not None and seen.ended is None:
                    if self.ended is None:
                        self.faults.add(f"{name} ended before its fault on {stack.name}")
                    else:
                        seen.ended = now - self.ended
        if self.ended is None and all(one.fired is not None for one in self.sightings()):
            self.fault.end()
            self.ended = now

    def report(self) -> list[str]:
        """Prints a line for each alert and timing, and returns what is wrong."""
        faults = sorted(self.faults)
        for name, of_alert in self.seen.items():
            for timing in dict.fromkeys(stack.timing for stack in of_alert):
                seen = [one for stack, one in of_alert.items() if stack.timing == timing]
                line = f"{name:29} {self.fault.name:19} {timing.name:8}"
                for verb, times in [("fired", [one.fired for one in seen]), ("ended", [one.ended for one in seen])]:
                    known = [one for one in times if one is not None]
                    spread = max(known, default=0) - min(known, default=0)
                    cells = "".join("    -" if one is None else f"{one:5.0f}" for one in times)
                    line += f" {verb}{cells} ({spread:3.0f} apart)"
                    if len(known) < len(times):
                        faults.append(f"{name} has not {verb} on every stack ({timing.name})")
                    elif spread > timing.max_spread:
                        faults.append(f"{name} {verb} {spread:.0f} s apart ({timing.name})")
                print(line + (" scripted" if self.fault.is_scripted else ""))
            faults += [f"{name}: {fault}" for fault in faults_of_notes([one.notes for one in of_alert.values()])]
        return faults


def faults_of_notes(of_stacks: list[Json]) -> list[str]:
    fired = [notes for notes in of_stacks if notes]
    faults = [
        f"its {key} is {notes.get(key)!r}"
        for notes in fired
        for key in ["summary", "description", "dashboard_url", "runbook_url"]
        if not notes.get(key) or re.search(r"<no value>|%!|NaN|error expanding|{{", notes[key])
    ]
    if len(links := {notes.get("dashboard_url") for notes in fired}) > 1:
        faults.append(f"its links differ: {links}")
    return faults


def check_alerts(site: Site, installed: dict[str, Path], hurried: bool) -> list[str]:
    rules = hurried_rules() if hurried else (SHIPPED / "rules.yml").read_text()
    site.write("rules.yml", rules)
    faults = alert_faults.prepare(site, hurried)
    critical = set(re.findall(r"alert: Decodewatch(\w+)\n(?: {8}.*\n)*? +labels: {severity: critical}", rules))
    wrong = {f"{name} has no fault" for name in critical - {name for fault in faults for name in fault.alerts}}
    timings = [HURRIED] if hurried else [PROMPT, DEFAULT]
    stacks = [KINDS[kind](site, programs, timing) for timing in timings for kind, programs in installed.items()]
    trials = [Trial(fault, stacks) for fault in faults]
    deadline = time.monotonic() + (240 if hurried else 1800)
    # Every stack must first have seen the healthy state, and the rollout's good revision.
    settled = "revision:decodewatch_good_since:timestamp_seconds and on () count(up == 1) == " + str(len(site.scraped))
    while time.monotonic() < deadline and not all(stack.query(settled) for stack in stacks):
        time.sleep(1)
    while time.monotonic() < deadline and not all(trial.is_done() for trial in trials):
        firing, now = {stack: stack.firing() for stack in stacks}, time.monotonic()
        for trial in trials:
            if not trial.is_done():
                trial.step(firing, now)
        wrong.update(*(stack.errors() for stack in stacks))
        time.sleep(1)
    seen = {
        f"{name} of {trial.fault.name} on {stack.name}": one.notes
        for trial in trials
        for name, of_alert in trial.seen.items()
        for stack, one in of_alert.items()
    }
    site.write("annotations.json", seen)
    print(f"Seconds after the fault began, and after it ended, on {', '.join(installed)}:")
    return [*sorted(wrong), *(fault for trial in trials for fault in trial.report())]


def count_series(site: Site, programs: Path) -> list[str]:
    """A sidecar with the default workloads, once it has learned its baselines."""
    site.write("rules.yml", (SHIPPED / "rules.yml").read_text())
    simulator = site.simulator("sidecar", "ttft_ms=20&itl_ms=4&mask_ms=0.3&arrivals=1&prefill_ms=10")
    target = {"url": f"http://{simulator.address}", "labels": {"revision": "a"}}
    config: dict[str, object] = {"targets": {"chat": target}, "probes": {"default": {"schedule": "1s"}}}
    sidecar = site.daemon("sidecar", "main", config)
    stack = prometheus3(site, programs, HURRIED)
    deadline = time.monotonic() + 1800
    while alert_faults.value(sidecar.get("/metrics"), "signal_learning", 'signal="overhead"') != 0:
        if time.monotonic() > deadline:
            return ["the sidecar did not learn its baselines"]
        time.sleep(5)
    time.sleep(10 * HURRIED.evaluation)
    page = sidecar.get("/metrics")
    exported = sum(not row.startswith("#") for row in page.splitlines())
    [stored] = stack.query(f'count({{instance="{sidecar.address}"}})')
    [recorded] = stack.query('count({__name__=~".+:.+"})')
    site.write("sidecar.metrics", page)
    print(f"A sidecar exports {exported} series, of which Prometheus 3 stores {stored:.0f}.")
    print(f"The rules record {recorded:.0f} more for its revision.")
    return [f"a sidecar stores over {MAX_SIDECAR_SERIES} series"] if stored > MAX_SIDECAR_SERIES else []


def check_rule_tests(installed: dict[str, Path], hurried: bool) -> list[str]:
    complaints = []
    for kind, programs in installed.items():
        for variant in rule_tests.QUICK if hurried else rule_tests.ALL:
            found = rule_tests.run(programs / "promtool", variant)
            print(f"Rule tests on {kind}, {variant}: {'FAILED' if found else 'passed'}", flush=True)
            complaints += found
    return complaints


def main() -> int:
    parts = ["rules", "alerts", "series"]
    parser = argparse.ArgumentParser(prog="scripts/stacks", description=__doc__)
    parser.add_argument("binary", type=Path, help="the decodewatch to run")
    parser.add_argument("--hurried", action="store_true", help="shorten the waits, and script the slow findings")
    parser.add_argument("--only", choices=parts, help="promtool's tests, the live alerts, or a sidecar's series")
    parser.add_argument("--first-port", type=int, help="use up to 60 ports from this one, not any that are free")
    parser.add_argument("--keep", action="store_true", help="keep the logs and data, as a failure does")
    args = parser.parse_args()
    if not args.binary.is_file():
        parser.error(f"there is no file {args.binary}")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))

    installed = {kind: programs for kind in KINDS if (programs := lab_folder(kind))}
    promtools = {kind: programs for kind, programs in installed.items() if kind != "victoria"}
    faults = []
    for part in [args.only] if args.only else parts[:2] if args.hurried else parts:
        if part == "rules":
            faults += check_rule_tests(promtools, args.hurried)
            continue
        site = Site(args.binary.resolve(), Path(tempfile.mkdtemp(prefix="decodewatch-stacks-")), args.first_port)
        found = []
        try:
            if part == "alerts" and installed:
                found = check_alerts(site, installed, args.hurried)
            elif part == "series" and "prometheus3" in installed:
                found = count_series(site, installed["prometheus3"])
        finally:
            site.stop()
        faults += found
        if found or args.keep:
            print(f"The logs are in {site.folder}")
        else:
            shutil.rmtree(site.folder)
    missing = [kind for kind in KINDS if kind not in installed]
    for line in [*(f"FAILED: {fault}" for fault in faults), *(f"NOT RUN: {kind} is not installed" for kind in missing)]:
        print(line)
    return 1 if faults else 3 if missing else 0


if __name__ == "__main__":
    sys.exit(main())
