"""Faults of the daemon's own process: its limits, and kills with harm done to its state folder."""

import contextlib
import json
import resource
import sqlite3
import time
from collections.abc import Iterator
from random import Random

from world import Json, World, hold

PAGE_BYTES = 4096


@contextlib.contextmanager
def limited(world: World, limit: int, value: int) -> Iterator[None]:
    usual = resource.prlimit(world.daemon.process.pid, limit)
    resource.prlimit(world.daemon.process.pid, limit, (value, usual[1]))
    yield
    resource.prlimit(world.daemon.process.pid, limit, usual)


def store(world: World) -> Json:
    found: Json = json.loads(world.daemon.ask("/api/v1/status"))["store"]
    return found


def run_out_of_descriptors(world: World, dice: Random) -> bool:
    def skipped() -> float:
        return sum(float(row.split()[-1]) for row in world.metric_rows() if 'reason="prober_limit"' in row)

    # libfaketime needs a descriptor to read the clock's step.
    with world.exclusive, world.machine.clock_in_use, world.editing:
        before = skipped()
        with limited(world, resource.RLIMIT_NOFILE, 16), world.uptime.held():
            time.sleep(dice.uniform(2, 4))
        return skipped() > before


def limit_file_size(world: World, dice: Random) -> bool:
    """No kill comes meanwhile: unlike a full disk, this limit also keeps the reserve from being written."""
    with world.exclusive, world.editing:
        with limited(world, resource.RLIMIT_FSIZE, PAGE_BYTES):
            met = hold(dice.uniform(1, 3), lambda: not world.status["store"]["up"])
        return hold(0, lambda: world.status["store"]["up"]) and met


def kill(world: World) -> None:
    with world.editing, world.handling, world.uptime.held():
        # At once after a look, when a round that was shown too early would not yet be stored.
        world.look()
        world.daemon.kill()
        world.kills_on_a_full_disk += not world.status["store"]["up"]
        world.daemon.start()


def kill_and_hide_the_state(world: World) -> None:
    """The folder comes back after the start. The last checks see whether anything in it was written over."""
    with world.exclusive, world.editing, world.handling, world.uptime.held():
        world.daemon.kill()
        hidden = world.state.rename(world.state.with_name("hidden"))
        world.state.symlink_to(world.state.with_name("mount") / "state")
        world.daemon.start()
        world.expect(not store(world)["up"], "the store was up without its folder")
        hidden.with_name("link").symlink_to(hidden)
        hidden.with_name("link").replace(world.state)
        world.expect(hold(0, lambda: store(world)["up"]), "the store did not come back")
        world.daemon.kill()
        world.state.unlink()
        hidden.rename(world.state)
        world.daemon.start()


def kill_and_damage_the_history(world: World) -> None:
    """The damaged page is an index's, so every row must be salvaged."""
    with world.exclusive, world.editing, world.handling, world.uptime.held():
        world.daemon.kill()
        file = world.state / "history.sqlite"
        with contextlib.closing(sqlite3.connect(file)) as db:
            [(page,)] = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'rounds_by_time'")
        with file.open("r+b") as damaged:
            damaged.seek((page - 1) * PAGE_BYTES)
            damaged.write(b"Z" * PAGE_BYTES)
        world.daemon.start()
        found = store(world)
        world.expect((found["set_aside"], found["lost"]) == (1, {}), f"after damage to an index, the store is {found}")
        for aside in world.state.glob("*.damaged-*"):
            aside.unlink()


KILLS = [kill, kill_and_hide_the_state, kill, kill_and_damage_the_history, kill]
