#!/usr/bin/env python3
"""CPU time and peak memory at ten times an input's size, over those at its first size. Under 10 is no faster than it.

It needs Linux and GNU time.
"""

import argparse
import json
import random
import statistics
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from end_to_end import Command, server, spend

# From a size to the arguments of a command.
Case = Callable[[int], Command]
TARGET = "[targets.t]\nurl = 'localhost:1'\n"


class Inputs:
    def __init__(self, folder: Path, url: str) -> None:
        self.folder, self.url = folder, url

    def write(self, name: str, parts: Iterable[str]) -> Path:
        with (self.folder / name).open("w") as file:
            file.writelines(parts)
        return self.folder / name

    def check(self, config: Iterable[str]) -> Command:
        return ["check", "--config", self.write("c.toml", config)]

    def workload(self, key: str, parts: Iterable[str]) -> Command:
        return self.check([f"{TARGET}[workloads.w]\n{key} = '{self.write('own', parts)}'"])

    def targets(self, count: int) -> Command:
        return self.check(f"[targets.t{n}]\nurl = 'h:1'\n[probes.p{n}]\ntargets = ['t{n}']\n" for n in range(count))

    def schema(self, count: int) -> Command:
        properties = {f"p{n}": {"type": "string", "maxLength": n} for n in range(count)}
        return self.workload("schema_file", [json.dumps({"properties": properties})])

    def grammar(self, count: int) -> Command:
        rules = (f'r{n} ::= "a{n}" r{n + 1} | [0-9]+\n' for n in range(count))
        return self.workload("grammar_file", ["root ::= r0\n", *rules, f'r{count} ::= "z"'])

    def traffic(self, count: int) -> Command:
        lines = ({"prompt": f"Line {n}", "schema": {"maxLength": n % 100}} for n in range(count))
        return self.workload("requests_file", (json.dumps(line) + "\n" for line in lines))

    def csv(self, series: list[str], rounds: int) -> Path:
        """Each series is `replica,workload`. All of them lose a third of their speed after 70% of their rounds."""
        dice = random.Random(1)

        def row(minute: int, names: str) -> str:
            speed = 100 if minute < 0.7 * rounds else 67
            control, constrained = (share * speed * dice.gauss(1, 0.01) for share in (1, 0.8))
            return f"{1_780_000_000 + 60 * minute},t,{names},{control:.2f},{constrained:.2f}\n"

        header = "time,target,replica,workload,control_tokens_per_second,constrained_tokens_per_second\n"
        return self.write("rounds.csv", [header, *(row(minute, names) for minute in range(rounds) for names in series)])

    def rounds(self, count: int) -> Command:
        return ["backtest", self.csv([f",w{n}" for n in range(20)], count // 20)]

    def workloads(self, count: int) -> Command:
        return ["backtest", self.csv([f",w{n}" for n in range(count)], 60)]

    def replicas(self, count: int) -> Command:
        return ["backtest", self.csv([f"r{n},w" for n in range(count)], 60)]

    def imported(self, count: int) -> Command:
        return ["history", "import", self.rounds(count)[1], "--state-dir", "state"]

    def reply(self, tokens: int) -> Command:
        whole = ["--dataset", "text", "--ignore-eos", "--output-len", tokens, "--num-prompts", 20]
        return ["bench", "--base-url", self.url, *whole, "--save-results"]

    def requests(self, count: int) -> Command:
        load = ["--num-prompts", count, "--max-concurrency", 32]
        return ["bench", "--base-url", self.url, *load, "--save-results"]

    def cases(self) -> list[tuple[str, int, Case]]:
        return [
            ("check: targets, each with a probe", 1000, self.targets),
            ("check: a schema's properties", 2000, self.schema),
            ("check: a grammar's rules", 2500, self.grammar),
            ("check: lines of traffic", 20_000, self.traffic),
            ("backtest: rounds of 20 series", 100_000, self.rounds),
            ("backtest: workloads of a replica", 1000, self.workloads),
            ("backtest: replicas of a target", 1000, self.replicas),
            ("history import: rounds", 50_000, self.imported),
            ("bench: tokens of a reply", 3000, self.reply),
            ("bench: requests", 2000, self.requests),
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=lambda path: Path(path).resolve(strict=True))
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()

    def cost(command: Command) -> list[float]:
        runs = [spend([args.binary, *command])[:2] for _ in range(args.repeats)]
        return [statistics.median(figures) for figures in zip(*runs, strict=True)]

    simulator = server(args.binary, "simulate", "--ttft-ms", 0, "--itl-ms", 0)
    with tempfile.TemporaryDirectory() as folder, simulator as (url, _):
        for what, size, case in Inputs(Path(folder), url).cases():
            (cpu, peak), (more_cpu, more_peak) = (cost(case(count)) for count in (size, 10 * size))
            ratios = (
                f"CPU x{more_cpu / cpu:.1f} ({more_cpu:.2f} s), memory x{more_peak / peak:.1f} ({more_peak:.0f} MB)"
            )
            print(f"{what:36} {size:>7} to {10 * size:>7}: {ratios}", flush=True)


if __name__ == "__main__":
    main()
