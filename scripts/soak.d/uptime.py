"""A clock that stands still while the soak itself keeps the daemon from probing."""

import contextlib
import threading
import time
from collections.abc import Iterator


class Uptime:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.seconds, self.since = 0.0, time.monotonic()
        self.holders = 0

    def now(self, more_holders: int = 0) -> float:
        with self.lock:
            last, self.since = self.since, time.monotonic()
            self.seconds += 0 if self.holders else self.since - last
            self.holders += more_holders
            return self.seconds

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        self.now(1)
        try:
            yield
        finally:
            self.now(-1)
