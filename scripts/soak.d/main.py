"""Runs the daemon under random faults, and exits 1 unless it could have been left alone."""

import argparse
import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import cycle
from pathlib import Path
from random import Random

import checks
from faults import Fault, all_faults
from machine import Machine
from process import KILLS
from world import World, hold

# The kills come in this share of the run. The rest shows whether one process stays level.
KILLING = 0.5


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("binary", type=lambda path: os.fspath(Path(path).resolve(strict=True)))
    parser.add_argument("--seed", type=int, default=1, help="of the faults' times and sizes")
    parser.add_argument("--seconds", type=float, default=1860, help="for how long faults are made")
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--rounds", type=int, default=50_000, help="the fewest that must be stored")
    # The mount namespace that scripts/soak has left, if it could.
    parser.add_argument("--outer-mounts", help=argparse.SUPPRESS)
    return parser.parse_args()


class Soak:
    def __init__(self, world: World, seed: int, seconds: float) -> None:
        self.world, self.seed, self.seconds = world, seed, seconds
        self.faults = all_faults(world)
        self.start = time.monotonic()
        self.ended = threading.Event()
        self.usage: list[dict[str, float]] = []

    def repeat(self, fault: Fault) -> None:
        dice = Random(f"{self.seed} {fault.name}")
        while not self.ended.wait(dice.uniform(0.2, 1.8) * min(fault.gap, self.seconds / 5)):
            fault.met += fault.make(self.world, dice)
            fault.made += 1

    def kill_then_measure(self, kills: int) -> None:
        dice = Random(self.seed)
        times = sorted(dice.uniform(0, KILLING * self.seconds) for _ in range(kills))
        for at, kill in zip(times, cycle(KILLS)):
            self.ended.wait(self.start + at - time.monotonic())
            kill(self.world)
        while not self.ended.wait(self.seconds / 100) or len(self.usage) < 3:
            rows = self.world.metric_rows()
            tasks = next(float(row.split()[1]) for row in rows if row.startswith("decodewatch_async_tasks "))
            counts = {"async tasks": tasks, "metric series": len(rows), "removed targets": self.world.visitors}
            self.usage.append(self.world.daemon.usage() | counts)

    def watch(self, jobs: list[Future[None]]) -> None:
        """Until each fault has been mended for the last time."""
        while not all(job.done() for job in jobs):
            time.sleep(0.3)
            self.world.look()
            if time.monotonic() - self.start > self.seconds or any(job.done() for job in jobs):
                self.ended.set()
        for job in jobs:
            job.result()

    def run(self, kills: int) -> None:
        with ThreadPoolExecutor(len(self.faults) + 1) as pool:
            jobs = [pool.submit(self.repeat, fault) for fault in self.faults if not fault.lacks]
            try:
                self.watch([*jobs, pool.submit(self.kill_then_measure, kills)])
            finally:
                self.ended.set()

    def judge(self, least_rounds: int) -> checks.Findings:
        world = self.world

        def is_calm() -> bool:
            world.look()
            return not checks.troubles(world)

        yield from checks.faults_were_met(self.faults)
        yield hold(0, is_calm, longest=90), f"troubles that outlast the faults: {checks.troubles(world) or 'none'}"
        yield from checks.probing_never_ceased(world, world.uptime.now())
        world.daemon.process.terminate()
        yield world.daemon.process.wait() == 0, f"exit status at SIGTERM: {world.daemon.process.returncode}"
        export = [world.binary, "history", "export", "--format=json", f"--state-dir={world.state}"]
        history = json.loads(subprocess.run(export, check=True, stdout=subprocess.PIPE).stdout)
        yield from checks.no_round_is_missing(world, history["rounds"], least_rounds)
        yield from checks.nothing_was_forgotten_or_misplaced(world, history)
        yield from checks.no_alarm_is_false(world, history["events"])
        yield from checks.usage_is_level(self.usage)


def main() -> int:
    given = arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="decodewatch-soak-"))
    print(f"Seed {given.seed}, {given.seconds:.0f} s, {given.kills} kills. A failure leaves {folder}.", flush=True)
    passed = True
    with contextlib.ExitStack() as cleanup:
        machine = Machine(folder, isolated=given.outer_mounts not in (None, os.readlink("/proc/self/ns/mnt")))
        cleanup.callback(machine.close)
        cleanup.callback(shutil.copytree, machine.disk, folder / "disk-at-end")
        soak = Soak(World(given.binary, machine, cleanup), given.seed, given.seconds)
        soak.run(given.kills)
        print(f"{soak.world.kills_on_a_full_disk} of the kills met a full disk.")
        for is_good, words in soak.judge(given.rounds):
            print("ok     " if is_good else "FAILED ", words, flush=True)
            passed &= is_good
        for fault in soak.faults:
            if fault.lacks:
                print(f"not run {fault.name}: it needs {fault.lacks}")
    if passed:
        shutil.rmtree(folder)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
