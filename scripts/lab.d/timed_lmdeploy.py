"""The `lmdeploy` command, with a stand-in for its engine.

The API server is LMDeploy's own: routes, checks, templates, parsers, grammars and metrics. Its times are the clock's,
and say nothing of LMDeploy's engines.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any

from gpu_clock import Clock, sleep_until
from lmdeploy import messages
from lmdeploy._guided_decoding import compile_response_format
from lmdeploy.cli import run
from lmdeploy.serve.core.async_engine import AsyncEngine
from scripted_model import Answer, Model
from xgrammar import GrammarCompiler, GrammarMatcher, TokenizerInfo, allocate_token_bitmask

CACHE_TOKENS = 400_000


@dataclass
class Request:
    answer: Answer
    matcher: GrammarMatcher | None
    prompt_tokens: int
    made: int = 0
    tokens: asyncio.Queue[int | None] = field(default_factory=asyncio.Queue)


class Engine:
    """One continuous batch. The server takes it for each request's handle too."""

    def __init__(self, server: Any, model_path: str, backend_config: Any, **_options: Any) -> None:
        self.engine_config, self.model, self.clock = backend_config, Model(model_path), Clock()
        size = server.hf_cfg.vocab_size
        self.compiler = GrammarCompiler(TokenizerInfo.from_huggingface(server.tokenizer.model.model, vocab_size=size))
        self.mask, self.end = allocate_token_bitmask(1, size), server.hf_cfg.eos_token_id
        self.batch: dict[int, Request] = {}
        self.has_work, self.steps = asyncio.Event(), 0

    def start_loop(self) -> None:
        self.task = asyncio.create_task(self.work())

    def close(self) -> None:
        self.task.cancel()

    def create_instance(self) -> "Engine":
        return self

    def get_schedule_metrics(self) -> Any:
        used = sum(request.prompt_tokens + request.made for request in self.batch.values()) / CACHE_TOKENS
        return messages.ScheduleMetrics(active_seqs=len(self.batch), cache_usage=used, scheduler_tick=self.steps)

    async def get_health_status(self) -> dict[str, Any]:
        return {"alive": not self.task.done(), "message": "", "schedule_metrics": self.get_schedule_metrics()}

    async def async_cancel(self, session: int) -> None:
        if request := self.batch.pop(session, None):
            request.tokens.put_nowait(None)

    async def async_stream_infer(
        self, session: int, input_ids: list[int], gen_config: Any, **_options: Any
    ) -> AsyncIterator[Any]:
        rule, matcher, may_stop = gen_config.response_format, None, not gen_config.ignore_eos
        if rule and rule.get("type", "text") != "text":
            matcher = GrammarMatcher(await asyncio.to_thread(compile_response_format, self.compiler, rule))
        request = self.batch[session] = Request(self.model.begin(input_ids, may_stop), matcher, len(input_ids))
        events = [messages.EngineEvent.new_event(messages.EventType[name]) for name in ("QUEUED", "SCHEDULED")]
        self.has_work.set()
        try:
            for left in reversed(range(gen_config.max_new_tokens)):
                if (token := await request.tokens.get()) is None:
                    yield messages.EngineOutput(messages.ResponseType.CANCEL, [])
                    return
                is_last = left == 0 or (may_stop and token == self.end)
                state = messages.ResponseType.FINISH if is_last else messages.ResponseType.SUCCESS
                yield messages.EngineOutput(state, [token], req_metrics=messages.RequestMetrics(time.time(), events))
                if is_last:
                    return
        finally:
            self.batch.pop(session, None)

    async def work(self) -> None:
        while await self.has_work.wait():
            if not (batch := list(self.batch.values())):
                self.has_work.clear()
                continue
            for request, token in zip(batch, await asyncio.to_thread(self.step, batch), strict=True):
                request.tokens.put_nowait(token)
            self.steps += 1

    def step(self, batch: list[Request]) -> list[int]:
        self.clock.forward(len(batch), sum(1 if request.made else request.prompt_tokens for request in batch))
        tokens = [self.sample(request) for request in batch]
        self.clock.sample(sum(request.matcher is not None for request in batch))
        sleep_until(self.clock.busy_until)
        return tokens

    def sample(self, request: Request) -> int:
        request.made += 1
        if request.matcher is None or request.matcher.is_terminated():
            return self.model.next(request.answer, None)
        request.matcher.fill_next_token_bitmask(self.mask)
        token = self.model.next(request.answer, self.mask.numpy()[0])
        request.matcher.accept_token(token)
        return token


AsyncEngine._build_pytorch = lambda server, **options: Engine(server, **options)

if __name__ == "__main__":
    run()
