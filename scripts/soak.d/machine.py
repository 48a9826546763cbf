"""The daemon's disk, names and wall clock. None of them is the real machine's."""

import contextlib
import fcntl
import os
import socket
import struct
import subprocess
import threading
import time
from pathlib import Path

HOST = "model.soak.test"
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def replace(path: Path, text: str) -> None:
    new = path.with_suffix(".new")
    new.write_text(text)
    new.replace(path)


class Machine:
    def __init__(self, folder: Path, isolated: bool) -> None:
        self.folder, self.isolated = folder, isolated
        self.disk = folder / "disk"
        self.disk.mkdir()
        self.faketime = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
        # The true time of each step of the clock, and how far ahead the clock then was.
        self.steps: list[tuple[float, int]] = []
        self.clock_in_use = threading.Lock()
        self.step_clock(0)
        if isolated:
            self._isolate()

    def _isolate(self) -> None:
        with socket.socket() as handle:
            fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        self.set_name(resolves=True)
        (self.folder / "nsswitch.conf").write_text("hosts: files\n")
        for name in ("hosts", "nsswitch.conf"):
            subprocess.run(["mount", "--bind", self.folder / name, f"/etc/{name}"], check=True)
        # A killed libfaketime leaves files in /dev/shm, and nscd would look names up outside.
        for path in filter(Path.is_dir, (self.disk, Path("/dev/shm"), Path("/run/nscd"))):
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=96m", "tmpfs", path], check=True)

    def close(self) -> None:
        if self.isolated:
            subprocess.run(["umount", self.disk], check=True)

    def set_name(self, resolves: bool) -> None:
        # In place, since the mount follows the file and not its name.
        (self.folder / "hosts").write_text("127.0.0.1 localhost" + (f" {HOST}\n" if resolves else "\n"))

    def fill_disk(self) -> None:
        with (self.disk / "ballast").open("wb", buffering=0) as ballast, contextlib.suppress(OSError):
            while True:
                ballast.write(bytes(1 << 20))

    def free_disk(self) -> None:
        (self.disk / "ballast").unlink()

    def step_clock(self, ahead: int) -> None:
        replace(self.folder / "clock", f"{ahead:+}\n")
        self.steps.append((time.time(), ahead))

    def true_times(self, wall: float) -> list[float]:
        """When the daemon's clock may have shown this. It sees a step up to two seconds late."""
        ends = [start for start, _ in self.steps[1:]] + [time.time()]
        spans = zip(self.steps, ends, strict=True)
        return [wall - ahead for (start, ahead), end in spans if start <= wall - ahead <= end + 2]

    def environment(self) -> dict[str, str]:
        if self.faketime is None:
            return {}
        return {
            "LD_PRELOAD": os.fspath(self.faketime),
            "FAKETIME_TIMESTAMP_FILE": os.fspath(self.folder / "clock"),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
        }
