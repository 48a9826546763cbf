"""Other users of the lab's vLLM or SGLang. Each streams one answer after another. Prints their mean TPOT as JSON."""

import argparse
import json
import signal
import statistics
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from random import Random
from typing import Any

WORDS = ["lamp", "river", "stone", "market", "winter", "paper", "engine", "garden", "letter", "yellow"]
PROMPT_WORDS = 500
MAX_LENGTHS = {"name": 24, "city": 16, "job": 24, "email": 32}
RECORD = {"name": "Anna Weber", "city": "Bremen", "job": "Ship designer", "email": "anna@example.com"}
RECORD_TOKENS = 30
SCHEMA = {
    "type": "array",
    "items": {
        "type": "object",
        "properties": {key: {"type": "string", "maxLength": length} for key, length in MAX_LENGTHS.items()},
        "required": list(MAX_LENGTHS),
        "additionalProperties": False,
    },
}
DEFAULT_USERS = 8
DEFAULT_JSON_SHARE = 0.25


@dataclass
class Reply:
    """The times are those of its sending and of its first and last text, on the monotonic clock."""

    sent: float
    first: float
    last: float
    tokens: int

    @property
    def tpot(self) -> float:
        return (self.last - self.first) / (self.tokens - 1)


def request(dice: Random, is_json: bool, words: int = PROMPT_WORDS) -> dict[str, Any]:
    prompt, tokens = " ".join(dice.choices(WORDS, k=words)), dice.randint(100, 300)
    options: dict[str, Any] = {"max_tokens": tokens, "ignore_eos": True}
    if is_json:
        # The lab's model repeats this line.
        prompt += "\n" + json.dumps([RECORD] * (tokens // RECORD_TOKENS))
        constraint = {"type": "json_schema", "json_schema": {"name": "people", "schema": SCHEMA}}
        options = {"max_tokens": 2 * tokens, "response_format": constraint}
    streaming = {"stream": True, "stream_options": {"include_usage": True}}
    return {"model": "timed", "messages": [{"role": "user", "content": prompt}], "temperature": 0} | streaming | options


def stream(port: int, body: dict[str, Any]) -> Reply | None:
    """Returns None if the request fails."""
    sent, times, tokens = time.monotonic(), [], 0
    try:
        with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            connection.request("POST", "/v1/chat/completions", json.dumps(body), {"Content-Type": "application/json"})
            for line in connection.getresponse():
                if not line.startswith(b"data: {"):
                    continue
                now, chunk = time.monotonic(), json.loads(line.removeprefix(b"data: "))
                if any(choice["delta"].get("content") for choice in chunk.get("choices", [])):
                    times.append(now)
                if usage := chunk.get("usage"):
                    tokens = usage["completion_tokens"]
    except (OSError, HTTPException, ValueError):
        return None
    return Reply(sent, times[0], times[-1], tokens) if len(times) > 1 and tokens > 1 else None


class Users:
    def __init__(self) -> None:
        self.replies: list[Reply] = []
        self.failure_times: list[float] = []
        self.stopped = threading.Event()

    def keep_asking(self, port: int, is_json: bool, words: int) -> None:
        # Not seeded, so that a second run does not find its prompts in the prefix cache.
        dice = Random()
        self.stopped.wait(dice.random())
        while not self.stopped.is_set():
            if reply := stream(port, request(dice, is_json, words)):
                self.replies.append(reply)
            else:
                self.failure_times.append(time.monotonic())
                self.stopped.wait(1)

    def tpots_since(self, start: float) -> list[float]:
        return [reply.tpot for reply in self.replies if reply.first >= start]


@contextmanager
def other_users(
    port: int, count: int = DEFAULT_USERS, json_share: float = DEFAULT_JSON_SHARE, words: int = PROMPT_WORDS
) -> Iterator[Users]:
    """They keep trying while the server is down."""
    users = Users()
    for number in range(count):
        is_json = number < round(count * json_share)
        threading.Thread(target=users.keep_asking, args=(port, is_json, words), daemon=True).start()
    try:
        yield users
    finally:
        users.stopped.set()


def main() -> None:
    parser = argparse.ArgumentParser("scripts/lab users", description=__doc__)
    parser.add_argument("port", type=int)
    parser.add_argument("--users", type=int, default=DEFAULT_USERS, help="default: %(default)s")
    parser.add_argument(
        "--json-share", type=float, default=DEFAULT_JSON_SHARE, help="of users, who send a schema; default: %(default)s"
    )
    parser.add_argument("--seconds", type=float, help="default: until SIGINT or SIGTERM")
    flags = parser.parse_args()
    if not (1 <= flags.port <= 65535 and flags.users >= 1 and 0 <= flags.json_share <= 1):
        parser.error("the port must be from 1 to 65535, --users at least 1, and --json-share from 0 to 1")
    with other_users(flags.port, flags.users, flags.json_share) as users:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: users.stopped.set())
        users.stopped.wait(flags.seconds)
    tpots = users.tpots_since(0)
    mean = statistics.fmean(tpots) if tpots else None
    print(json.dumps({"replies": len(tpots), "failures": len(users.failure_times), "mean_tpot_seconds": mean}))
    if not tpots:
        sys.exit(f"lab: no reply from port {flags.port} was completed")


if __name__ == "__main__":
    main()
