"""Each fault is made, held for a while and mended. It returns whether the daemon was seen to meet it."""

import os
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from random import Random

from machine import replace
from process import limit_file_size, run_out_of_descriptors
from relay import Mode
from world import World, hold, timed

DAY = 86_400
# What is done to a target while it alarms. The last argument says whether it still does.
Sequel = Callable[[World, str, Callable[[], bool]], bool]


def fails(world: World, target: str, outcome: str | None = None) -> Callable[[], bool]:
    def check() -> bool:
        failures = [round_["failure"] for round_ in world.last_rounds(target) if round_["failure"]]
        return any(outcome in (None, failure["outcome"]) for failure in failures)

    return check


def restart(world: World, dice: Random) -> bool:
    with timed(world.failing["restarts"]):
        world.servers["restarts"].kill()
        met = hold(dice.uniform(0, 8), lambda: world.replicas_of("restarts")[0]["up"] is False)
        world.servers["restarts"].start()
    return met


def hang(world: World, dice: Random) -> bool:
    with world.slowed("hangs", fault=dice.choice(["hang", "stall"])):
        return hold(dice.uniform(3, 15), fails(world, "hangs", "timeout"))


def crawl(target: str, watched: str, then: Sequel | None = None, **settings: float) -> Callable[[World, Random], bool]:
    """Meeting this fault means raising an alarm, which shows that the detector was able to."""

    def make(world: World, dice: Random) -> bool:
        def signals(state: str) -> list[bool]:
            return [found[state] for found in world.signals(target) if found["signal"] == watched]

        hold(0, lambda: signals("learning") == signals("regressed") == [False], longest=90)
        with world.slowed(target, **settings):
            alarmed = hold(dice.uniform(2, 8), lambda: any(signals("regressed")), longest=30)
            return alarmed and (then is None or then(world, target, lambda: any(signals("regressed"))))

    return make


def remove_and_accept(world: World, target: str, alarms: Callable[[], bool]) -> bool:
    """The target is removed and put back, and its regression accepted and that undone."""
    for removed in ({target}, set()):
        with world.editing:
            world.removed = removed
            world.configure()
        hold(0, lambda: bool(world.replicas_of(target)) != bool(world.removed), longest=40)
    if not world.expect(alarms(), f"{target} came back without its alarm"):
        return False
    with world.handling:
        world.post(f"accept?target={target}&reason=soak")
        world.post(f"undo?target={target}")
        world.look()
        return world.expect(alarms(), f"{target} has no alarm after an undo")


def delist(world: World, dice: Random) -> bool:
    """The slower of two replicas goes for a while, or both do. An alarm on their return is a false one."""
    hold(0, lambda: world.signals("unlike") and not any(found["learning"] for found in world.signals("unlike")), 90)
    staying = dice.choice([["steady"], []])
    world.list_unlike(staying)
    met = hold(dice.uniform(1, 7), lambda: len(world.replicas_of("unlike")) == len(staying))
    world.list_unlike(["steady", "slower"])
    return met


def break_a_list(world: World, dice: Random) -> bool:
    def has_error() -> bool:
        return any(found["error"] for found in world.status["discovery"] if found["target"] == "found-in-file")

    broken = world.folder / "replicas-broken.json"
    if dice.random() < 0.5:
        os.mkfifo(broken)
    else:
        broken.write_text("[{")
    met = hold(dice.uniform(3, 10), has_error)
    broken.unlink()
    return met


def hang_a_key(world: World, dice: Random) -> bool:
    os.mkfifo(world.folder / "fifo")
    (world.folder / "fifo").replace(world.folder / "key")
    waiting = len(world.heard_of("steady-0"))
    time.sleep(dice.uniform(6, 9))
    # Kills may keep the daemon down for much of this time.
    due = world.uptime.now() + 15
    while not (met := len(world.heard_of("steady-0")) > waiting) and world.uptime.now() < due:
        time.sleep(0.1)
    replace(world.folder / "key", "soak-key")
    return world.expect(met, "a hung key file stopped another target")


def overlap_pauses(world: World, dice: Random) -> bool:
    world.post("pause?target=paused")
    world.post("pause?for=500ms")
    time.sleep(dice.uniform(3, 5))
    with world.handling:
        world.look()
        held = world.expect(world.replicas_of("paused")[0]["pause"], "a short pause of all ended a target's own")
    world.post("resume?target=paused")
    return held


def error(world: World, dice: Random) -> bool:
    fault = dice.choice(["garbage", "cut", "error-500", "error-event", "rate-limit", "unavailable"])
    with timed(world.failing["errs"]), world.changed("errs", fault=fault, fault_rate=dice.choice([0.3, 1])):
        return hold(dice.uniform(1, 8), fails(world, "errs"))


def relayed(target: str, mode: Mode, outcome: str | None = None) -> Callable[[World, Random], bool]:
    def make(world: World, dice: Random) -> bool:
        def is_refused() -> bool:
            return "certificate" in (world.replicas_of(target)[0]["problem"] or "")

        with timed(world.failing[target]):
            world.relays[target].mode.value = mode
            met = hold(dice.uniform(1, 8), lambda: fails(world, target, outcome)() or is_refused())
            world.relays[target].mode.value = Mode.PASS
        return met

    return make


def lose_name(world: World, dice: Random) -> bool:
    world.machine.set_name(resolves=False)
    met = hold(dice.uniform(3, 15), lambda: any(found["error"] for found in world.status["discovery"]))
    world.machine.set_name(resolves=True)
    return met


def reload(world: World, dice: Random) -> bool:
    # The daemon rightly refuses to start on a bad file, so no kill may come meanwhile.
    with world.editing:
        world.configure("[broken")
        refused = hold(0, lambda: world.status["config"]["error"], longest=5)
        world.configure()
        with world.handling:
            if dice.random() < 0.5:
                world.daemon.process.send_signal(signal.SIGHUP)
            else:
                world.daemon.ask("/-/reload", "POST")
    return refused


def change_targets(world: World, dice: Random) -> bool:
    with world.editing:
        # Always a new name, so that whatever is kept of the old ones adds up.
        world.visitor = f"visitor-{dice.getrandbits(32):08x}"
        world.visitors += 1
        world.configure()
    world.list_replicas(dice.sample(["steady", "spare-1", "spare-2"], 2))
    return hold(0, lambda: world.last_rounds(world.visitor))


def fill_disk(world: World, dice: Random) -> bool:
    with world.exclusive:
        world.machine.fill_disk()
        met = hold(dice.uniform(4, 15), lambda: not world.status["store"]["up"])
        world.machine.free_disk()
    return met


def step_clock(world: World, dice: Random) -> bool:
    """Away and back again, which is a step each way."""
    ahead = dice.choice([-1, 1]) * dice.choice([30, 3600, 2 * DAY, 400 * DAY])

    def is_shown() -> bool:
        times = [datetime.fromisoformat(round_["time"]).timestamp() for round_ in world.last_rounds()]
        return any(abs(shown - ahead - time.time()) < 5 for shown in times)

    with world.machine.clock_in_use:
        world.machine.step_clock(ahead)
        met = hold(dice.uniform(3, 15), is_shown)
        world.machine.step_clock(0)
    return met


def stop(world: World, dice: Random) -> bool:
    with world.handling, world.uptime.held():
        world.daemon.process.send_signal(signal.SIGSTOP)
        time.sleep(dice.choice([0.1, 1, 4]))
        world.daemon.process.send_signal(signal.SIGCONT)
    return hold(0, lambda: any(round_["discarded"] for round_ in world.last_rounds()), longest=3)


@dataclass
class Fault:
    name: str
    make: Callable[[World, Random], bool]
    # The mean wait between two, in seconds.
    gap: float
    # What this machine lacks to make it.
    lacks: str | None = None
    made: int = 0
    met: int = 0


def all_faults(world: World) -> list[Fault]:
    namespaces = None if world.machine.isolated else "unshare"
    return [
        Fault("server restarts", restart, 30),
        Fault("server hangs", hang, 40),
        Fault("server crawls", crawl("crawls", "decode", itl_ms=12), 60),
        Fault(
            "constraints crawl, and the target is removed and accepted",
            crawl("constraints-crawl", "overhead", remove_and_accept, overhead=0.7),
            60,
        ),
        Fault("server errs", error, 30),
        Fault("connections reset", relayed("resets", Mode.RESET), 40),
        Fault("junk bytes", relayed("junk", Mode.JUNK), 40),
        Fault("certificate expires", relayed("tls", Mode.EXPIRED, "tls"), 40),
        Fault("name stops resolving", lose_name, 40, namespaces),
        Fault("bad and good reload", reload, 15),
        Fault("targets come and go", change_targets, 5),
        Fault("replicas leave and return", delist, 20),
        Fault("a list of replicas breaks or hangs", break_a_list, 40),
        Fault("a key file hangs", hang_a_key, 80),
        Fault("pauses overlap", overlap_pauses, 40),
        Fault("descriptors run out", run_out_of_descriptors, 80),
        Fault("files may not grow", limit_file_size, 80),
        Fault("disk fills", fill_disk, 70, namespaces),
        Fault("clock steps and returns", step_clock, 40, None if world.machine.faketime else "libfaketime"),
        Fault("daemon stops and continues", stop, 40),
    ]
