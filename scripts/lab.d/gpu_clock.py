"""A clock in place of a GPU: a forward pass takes a set time, and uses no CPU."""

import json
import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

SETTINGS_PERIOD_SECONDS = 0.5


@dataclass
class Settings:
    """The defaults are like a 70B model in FP8 on two H100s: 60 tokens a second alone, and 3,100 at batch 64."""

    step_ms: float = 16.0
    request_ms: float = 0.06
    prefill_token_ms: float = 0.08
    sample_ms: float = 0.3
    # Stands for a slower grammar engine: it holds up the engine's thread for each mask.
    added_mask_ms: float = 0.0


class Clock:
    """The GPU's queue of work. If LAB_SETTINGS names a JSON file, its keys replace the default `Settings`."""

    def __init__(self) -> None:
        self.settings = Settings()
        self.busy_until = 0.0
        self.settings_read = 0.0

    def forward(self, requests: int, tokens: int) -> None:
        self.read_settings()
        prefill_ms = self.settings.prefill_token_ms * (tokens - requests)
        self.queue(self.settings.step_ms + self.settings.request_ms * requests + prefill_ms)

    def sample(self, masks: int) -> None:
        if masks and self.settings.added_mask_ms:
            time.sleep(masks * self.settings.added_mask_ms / 1e3)
        self.queue(self.settings.sample_ms)

    def queue(self, ms: float) -> None:
        self.busy_until = max(time.monotonic(), self.busy_until) + ms / 1e3

    def read_settings(self) -> None:
        now, file = time.monotonic(), os.environ.get("LAB_SETTINGS")
        if file and now > self.settings_read + SETTINGS_PERIOD_SECONDS:
            self.settings_read = now
            # A missing or half-written file changes nothing. An unknown key stops the engine.
            with suppress(OSError, ValueError):
                self.settings = Settings(**json.loads(Path(file).read_text()))


def sleep_until(moment: float) -> None:
    time.sleep(max(0, moment - time.monotonic()))
