"""The `vllm` command, with a clock in place of its GPU.

The API server, the scheduler, the grammar engines and their masks, the chunking of streams and the metrics are
vLLM's own. So is the order of work: a forward pass is launched, the masks are filled on the CPU while it runs, and
sampling waits for both. There is no speculative decoding, and there are no logprobs.
"""

from concurrent.futures import Future
from typing import Any

import torch
from gpu_clock import Clock, sleep_until
from scripted_model import Answer, Model
from vllm.platforms import CpuArchEnum
from vllm.platforms.cpu import CpuPlatform
from vllm.v1.core.sched.output import GrammarOutput, SchedulerOutput
from vllm.v1.executor.uniproc_executor import AsyncOutputFuture, UniProcExecutor
from vllm.v1.outputs import EMPTY_MODEL_RUNNER_OUTPUT, AsyncModelRunnerOutput, ModelRunnerOutput


class Pending(AsyncModelRunnerOutput):
    def __init__(self, output: ModelRunnerOutput, ready: float) -> None:
        self.output, self.ready = output, ready

    def get_output(self) -> ModelRunnerOutput:
        sleep_until(self.ready)
        return self.output

    def get_kv_connector_output(self) -> None:
        return None


class TimedExecutor(UniProcExecutor):
    def _init_executor(self) -> None:
        super()._init_executor()
        self.model, self.clock = Model(self.model_config.model), Clock()
        self.answers: dict[str, Answer] = {}
        self.prompt_tokens_left: dict[str, int] = {}
        self.batch: list[str] = []

    def compile_or_warm_up_model(self) -> list[Any]:
        """No layer ever runs, and the wheel has no CPU kernels to warm up."""
        return []

    def execute_model(self, step: SchedulerOutput, non_block: bool = False) -> Future[ModelRunnerOutput | None]:
        for finished in step.finished_req_ids:
            self.answers.pop(finished, None)
            self.prompt_tokens_left.pop(finished, None)
        for new in step.scheduled_new_reqs:
            if new.req_id not in self.answers:  # A preempted request comes again.
                self.answers[new.req_id] = self.model.begin(new.prompt_token_ids, not new.sampling_params.ignore_eos)
            self.prompt_tokens_left[new.req_id] = len(new.prefill_token_ids) - new.num_computed_tokens
        for request, tokens in step.num_scheduled_tokens.items():
            self.prompt_tokens_left[request] -= tokens
        self.batch = list(step.num_scheduled_tokens)
        if self.batch:
            self.clock.forward(len(self.batch), step.total_num_scheduled_tokens)
        launched: Future[ModelRunnerOutput | None] = Future()
        launched.set_result(None if self.batch else EMPTY_MODEL_RUNNER_OUTPUT)
        return launched

    def sample_tokens(self, grammar: GrammarOutput | None, non_block: bool = False) -> Any:
        masks = dict(zip(grammar.structured_output_request_ids, grammar.grammar_bitmask)) if grammar else {}
        self.clock.sample(len(masks))
        tokens = [self.next(request, masks.get(request)) for request in self.batch]
        pending = Pending(ModelRunnerOutput(req_ids=self.batch, sampled_token_ids=tokens), self.clock.busy_until)
        return AsyncOutputFuture(pending, True) if non_block else pending.get_output()

    def next(self, request: str, mask: Any) -> list[int]:
        return [] if self.prompt_tokens_left[request] > 0 else [self.model.next(self.answers[request], mask)]


def keep_async_scheduling(config: Any, configure: Any = CpuPlatform.check_and_update_config) -> None:
    """vLLM turns asynchronous scheduling off on a CPU. On a GPU it is the default."""
    wanted = config.scheduler_config.async_scheduling
    configure(config)
    config.scheduler_config.async_scheduling = wanted


CpuPlatform.check_and_update_config = staticmethod(keep_async_scheduling)
# vLLM's x86 path needs triton-cpu and compiled kernels. Its generic path does not.
CpuPlatform.get_cpu_architecture = classmethod(lambda _: CpuArchEnum.OTHER)
torch.ops._C.init_cpu_memory_env = lambda _nodes: None

if __name__ == "__main__":
    from vllm.entrypoints.cli.main import main

    main()
