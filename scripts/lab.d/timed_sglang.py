"""The `sglang` command, with a clock in place of its GPU.

The HTTP server, the tokenizer and detokenizer processes, the scheduler, the radix cache, the grammar engines and the
metrics are SGLang's own. So is the order of work: a forward pass is launched, the grammars take the last pass's
tokens, the masks are filled on the CPU while it runs, and sampling waits for both. There is no speculative decoding,
and there are no logprobs.

SGLang starts its processes with `spawn`, so each of them runs this file and gets the same changes.
"""

import sys
import time
from typing import Any
from unittest.mock import MagicMock
from weakref import WeakKeyDictionary

import torch
import torch.testing._internal.distributed.fake_pg  # Registers the back end "fake".
from gpu_clock import Clock, sleep_until
from scripted_model import Answer, Model

# The kernels are imported, but no layer runs.
sys.modules["sgl_kernel"] = MagicMock(__spec__=MagicMock())
# torch comes from vLLM's environment, but SGLang must not find vLLM there.
sys.modules["vllm"] = None  # type: ignore[assignment]

from sglang.srt.layers.logits_processor import LogitsProcessorOutput
from sglang.srt.managers import tp_worker
from sglang.srt.model_executor.model_runner import ModelRunnerOutput
from sglang.srt.sampling.grammar_mask import build_grammar_mask

clock = Clock()
answers: WeakKeyDictionary[Any, Answer] = WeakKeyDictionary()


class Event:
    """Stands for a CUDA event: it is reached when the work queued before it is done."""

    ready = 0.0

    def record(self, stream: Any = None) -> None:
        self.ready = clock.busy_until

    def query(self) -> bool:
        return time.monotonic() >= self.ready

    def synchronize(self) -> None:
        sleep_until(self.ready)

    def wait(self, stream: Any = None) -> None:
        pass


class TimedWorker(tp_worker.TpModelWorker):
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.model = Model(self.model_config.model_path)
        self.model_runner._forward_raw, self.model_runner.sample = self.launch, self.sample

    def forward_batch_generation(self, batch: Any, **options: Any) -> Any:
        self.requests = batch.reqs
        result = super().forward_batch_generation(batch, **options)
        if self.sampling_barrier is None:  # Without overlap, reading the tokens waits for the GPU.
            sleep_until(clock.busy_until)
        return result

    def launch(self, step: Any, _proxy: Any) -> ModelRunnerOutput:
        clock.forward(step.batch_size, len(step.input_ids))
        return ModelRunnerOutput(logits_output=LogitsProcessorOutput(next_token_logits=None), can_run_graph=False)

    def sample(self, _logits: Any, step: Any, **_options: Any) -> torch.Tensor:
        grammars = step.sampling_info.grammars
        filled = build_grammar_mask(grammars, vocab_size=self.model_config.vocab_size, device="cpu")
        masks = [
            filled.vocab_mask.numpy()[row] if grammar and not grammar.is_terminated() else None
            for row, grammar in enumerate(grammars or [None] * step.batch_size)
        ]
        clock.sample(sum(mask is not None for mask in masks))
        return torch.tensor([self.next(*row) for row in zip(self.requests, step.seq_lens.tolist(), masks)])

    def next(self, request: Any, length: int, mask: Any) -> int:
        prompt = request.origin_input_ids
        if length < len(prompt):  # More of the prompt is to come, and this token is thrown away.
            return 0
        if request not in answers:
            answers[request] = self.model.begin(list(prompt), not request.sampling_params.ignore_eos)
        answers[request].position = length - len(prompt)
        return self.model.next(answers[request], mask)


def without_network(create: Any) -> Any:
    """There is one rank, so its groups need not listen on any port."""
    return lambda *arguments, **options: create(*arguments, **options | {"backend": "fake"})


torch.distributed.init_process_group = without_network(torch.distributed.init_process_group)
torch.distributed.new_group = without_network(torch.distributed.new_group)
torch.distributed.monitored_barrier = lambda **_options: None
torch.cpu.Event, tp_worker.TpModelWorker = Event, TimedWorker

if __name__ == "__main__":
    from sglang.cli.main import main

    main()
