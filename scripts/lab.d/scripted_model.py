"""A model that repeats the last line of its prompt.

Where a mask forbids that, or the prompt has one line, it writes whatever the mask allows, the same each time.
"""

import json
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

PROSE = " the lamp by the river was lit before the market opened and the first letters came from the old stone garden"
# So much of a prompt's end is searched for its last line.
TAIL_TOKENS = 700
WORDS_A_STRING = 8
NOISE_PERIOD = 4096


@dataclass
class Answer:
    """The state of one request."""

    wanted: list[int]
    may_stop: bool
    position: int = 0
    words: int = 0


def preference(text: str) -> int:
    """Long plain tokens come first, so that a forced answer is readable and soon reaches its limits."""
    if not text.isascii() or not text.strip() or set(text) & set("\\\n\t\r"):
        return -9
    return 1 if text.isdigit() else min(len(text), 9)


class Model:
    def __init__(self, folder: str) -> None:
        self.tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
        self.end: int = json.loads(Path(folder, "config.json").read_text())["eos_token_id"]
        self.prose, self.quote = self.encode(PROSE), self.encode('"')[0]
        texts = self.tokenizer.decode_batch([[token] for token in range(self.tokenizer.get_vocab_size())])
        self.preferences = np.array([preference(text) for text in texts], np.float32)
        self.noise = np.random.default_rng(1).random(len(texts) + NOISE_PERIOD, np.float32) * 1.5
        self.cached_last_line = lru_cache(256)(self.last_line)

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text).ids)

    def begin(self, prompt: list[int], may_stop: bool) -> Answer:
        tail = prompt[-TAIL_TOKENS:]
        if self.end in tail:  # The chat template ends the last message with it.
            tail = tail[: len(tail) - 1 - tail[::-1].index(self.end)]
        return Answer(self.cached_last_line(tuple(tail)), may_stop)

    def last_line(self, tokens: tuple[int, ...]) -> list[int]:
        message = self.tokenizer.decode(list(tokens), skip_special_tokens=False).rsplit("|>", 1)[-1].strip()
        return self.encode(message.rsplit("\n", 1)[1]) if "\n" in message else self.prose * 4

    def next(self, answer: Answer, mask: np.ndarray | None) -> int:
        """`mask` has a bit for each token, in words of 32 bits."""

        def allowed(token: int) -> bool:
            return mask is None or bool(int(mask[token >> 5]) >> (token & 31) & 1)

        position = answer.position
        answer.position += 1
        if position < len(answer.wanted) and allowed(answer.wanted[position]):
            return answer.wanted[position]
        answer.wanted = []
        if answer.may_stop and allowed(self.end):
            return self.end
        word = self.prose[position % len(self.prose)]
        if mask is None:
            return word
        if allowed(word):
            answer.words += 1
            return self.quote if answer.words % WORDS_A_STRING == 0 and allowed(self.quote) else word
        choices = np.flatnonzero(np.unpackbits(mask.view(np.uint8), bitorder="little")[: len(self.preferences)])
        return int(choices[(self.preferences[choices] + self.noise[choices + position % NOISE_PERIOD]).argmax()])
