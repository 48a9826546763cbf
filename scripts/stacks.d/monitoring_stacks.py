"""Prometheus 2, Prometheus 3 and VictoriaMetrics with vmalert, each with the shipped rules."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from site_processes import SHIPPED, Server, Site

Json = dict[str, Any]


@dataclass(frozen=True)
class Timing:
    """In seconds."""

    name: str
    scrape: int
    evaluation: int
    # How far VictoriaMetrics's queries stay behind the present. Its default is 30.
    delay: int
    # How far apart the stacks may fire or end an alert.
    max_spread: int


PROMPT = Timing("prompt", scrape=15, evaluation=15, delay=5, max_spread=60)
# Each stack scrapes at another moment of the minute. VictoriaMetrics adds its delay and up to two evaluations, and its
# rate() reaches one scrape further back.
DEFAULT = Timing("default", scrape=60, evaluation=15, delay=30, max_spread=180)
HURRIED = Timing("hurried", scrape=2, evaluation=2, delay=2, max_spread=60)


def hurried_rules() -> str:
    rules = (SHIPPED / "rules.yml").read_text()
    for wait, short in [
        (r"for: \w+\n", "for: 4s\n"),
        (r"\[5m:15s\]", "[15s:2s]"),
        (r"\[(2|3|5|15)m\]", "[15s]"),
        (r"offset \dm", "offset 4s"),
        (r"outage_seconds > 120", "outage_seconds > 5"),
    ]:
        rules, found = re.subn(wait, short, rules)
        if not found:
            raise RuntimeError(f"rules.yml no longer has {wait}")
    return rules


@dataclass(frozen=True)
class Stack:
    name: str
    timing: Timing
    database: Server
    ruler: Server

    def firing(self) -> list[Json]:
        alerts = json.loads(self.ruler.get("/api/v1/alerts"))["data"]["alerts"]
        return [alert for alert in alerts if alert["state"] == "firing"]

    def errors(self) -> set[str]:
        groups = json.loads(self.ruler.get("/api/v1/rules"))["data"]["groups"]
        rules = [rule for group in groups for rule in group["rules"]]
        return {f"{self.name}: {rule['name']}: {rule['lastError']}" for rule in rules if rule.get("lastError")}

    def query(self, expr: str) -> list[float]:
        rows = json.loads(self.database.get("/api/v1/query?" + urlencode({"query": expr})))["data"]["result"]
        return [float(row["value"][1]) for row in rows]


def prometheus(site: Site, programs: Path, timing: Timing, kind: str, shipped: str, flags: list[str]) -> Stack:
    name = f"{kind}-{timing.name}"
    config = (SHIPPED / shipped).read_text()
    for pattern, text in [
        (r"alerting:\n( .*\n)+", ""),
        (r"static_configs:\n.*", f"file_sd_configs: [{{files: [{site.targets_file.name}]}}]"),
        (r"scrape_interval: .*", f"scrape_interval: {timing.scrape}s"),
        (r"evaluation_interval: .*", f"evaluation_interval: {timing.evaluation}s"),
    ]:
        config = re.sub(pattern, text, config)
    flags = [f"--config.file={site.write(f'{name}.yml', config)}", f"--storage.tsdb.path={site.folder / name}", *flags]
    server = site.serve(name, [programs / "prometheus", *flags], "--web.listen-address")
    return Stack(name, timing, server, server)


def prometheus2(site: Site, programs: Path, timing: Timing) -> Stack:
    return prometheus(site, programs, timing, "prometheus2", "prometheus.yml", [])


def prometheus3(site: Site, programs: Path, timing: Timing) -> Stack:
    flags = ["--enable-feature=native-histograms,concurrent-rule-eval"]
    return prometheus(site, programs, timing, "prometheus3", "prometheus-3.yml", flags)


def victoria(site: Site, programs: Path, timing: Timing) -> Stack:
    name = f"victoria-{timing.name}"
    job = {
        "job_name": "decodewatch",
        "scrape_interval": f"{timing.scrape}s",
        "file_sd_configs": [{"files": [str(site.targets_file)]}],
    }
    flags = [
        f"-storageDataPath={site.folder / name}",
        f"-promscrape.config={site.write(f'{name}.yml', {'scrape_configs': [job]})}",
        "-promscrape.fileSDCheckInterval=5s",
        f"-search.latencyOffset={timing.delay}s",
    ]
    database = site.serve(name, [programs / "victoria-metrics", *flags], "-httpListenAddr")
    flags = [
        f"-rule={site.folder / 'rules.yml'}",
        f"-datasource.url=http://{database.address}",
        f"-remoteWrite.url=http://{database.address}",
        f"-evaluationInterval={timing.evaluation}s",
        f"-rule.evalDelay={timing.delay}s",
        "-external.label=ruler=a",
        "-notifier.blackhole",
    ]
    ruler = site.serve(f"vmalert-{timing.name}", [programs / "vmalert", *flags], "-httpListenAddr")
    return Stack(name, timing, database, ruler)


# By their names in scripts/lab.
KINDS: dict[str, Callable[[Site, Path, Timing], Stack]] = {
    "prometheus": prometheus2,
    "prometheus3": prometheus3,
    "victoria": victoria,
}
