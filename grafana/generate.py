#!/usr/bin/env python3
"""Writes the dashboards, and the Prometheus rules as a PrometheusRule. See docs/dashboards.md."""

import argparse
import json
import sys
import textwrap
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder
from source import agents, fleet, latency, prober, speech, structured

ROOT = Path(__file__).resolve().parent.parent
DASHBOARDS = ROOT / "grafana/dashboards"
RULES = ROOT / "deploy/prometheus"
RESOURCE = """\
# Generated from rules.yml by grafana/generate.py. Add the labels that your Prometheus's ruleSelector asks for.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: decodewatch
  labels:
    app.kubernetes.io/name: decodewatch
spec:
"""


def generated() -> dict[Path, str]:
    boards = [module.build() for module in (fleet, structured, latency, agents, speech, prober)]
    files = {DASHBOARDS / f"{board.uid}.json": json.dumps(board, cls=JSONEncoder, indent=2) + "\n" for board in boards}
    rules = (RULES / "rules.yml").read_text(encoding="utf-8")
    return files | {RULES / "prometheusrule.yaml": RESOURCE + textwrap.indent(rules, "  ")}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing; exit 1 if a file differs from its source")
    check = parser.parse_args().check
    files = generated()
    stale = {path: text for path, text in files.items() if not path.exists() or path.read_text("utf-8") != text}
    faults = [f"{path} has no source; remove it" for path in DASHBOARDS.glob("*.json") if path not in files]
    for path, text in stale.items():
        if check:
            faults.append(f"{path} differs from its source; run grafana/generate.py")
        else:
            path.write_text(text, encoding="utf-8")
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
