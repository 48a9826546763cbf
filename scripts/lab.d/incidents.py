"""Public reports of slower or lost structured output, and how each is replayed."""

import json
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Vllm:
    """Real vLLM, with a clock for its GPU."""

    flags: str = ""
    release: str = ""
    clock: tuple[tuple[str, float], ...] = ()

    def words(self) -> str:
        changes = [f"`{change}`" for change in (self.release, self.flags) if change]
        return ", ".join(["real vLLM", *changes, *(f"its clock at `{key}={value:g}`" for key, value in self.clock)])


@dataclass(frozen=True)
class Simulator:
    flags: str = ""

    def words(self) -> str:
        return f"simulated, `{self.flags}`"


Server = Vllm | Simulator


@dataclass(frozen=True)
class Incident:
    reports: str
    what: str
    # None if it cannot be replayed.
    faulty: Server | None
    # The figures of the gate and the causes of the daemon that are true of it. Any other is a wrong alarm.
    figures: str = ""
    causes: str = ""
    healthy: Server | None = None
    # A fault of one keyword shows only in a schema that has it, so this replaces the default workloads.
    properties: dict[str, Any] = field(default_factory=dict)

    def before(self) -> Server:
        return self.healthy or (Vllm() if isinstance(self.faulty, Vllm) else Simulator())

    def schema(self) -> str:
        closed = {"required": list(self.properties), "additionalProperties": False}
        return json.dumps({"type": "object", "properties": self.properties} | closed)


MASKS = {"figures": "overhead_ratio batch_overhead_ratio growth", "causes": "constraints_slower"}
ANSWERS = "broken_share bad_share batch_answers enforcement"
BAD = {"figures": ANSWERS, "causes": "more_bad_answers not_enforced requests_failing"}


def incident(reports: str, what: str, faulty: Server | None, truth: dict[str, str], **more: Any) -> Incident:
    return Incident(reports, what, faulty, truth["figures"], truth["causes"], **more)


INCIDENTS = [
    incident("vllm#49013", "Slower only from a batch of 8", Vllm(clock=(("added_mask_ms", 2),)), MASKS),
    # 0.1.27 itself does not load in this vLLM.
    incident("xgrammar#467", "A short bounded string's masks are slow", Vllm(release="xgrammar==0.2.1"), MASKS),
    incident("xgrammar#852, #805", "A large `maxLength` makes masks slow", Vllm(release="xgrammar==0.2.3"), MASKS),
    # The faulty release needs a token that the lab's tokenizer does not have.
    incident("xgrammar#873", "A mask's cost grows with each token", Simulator("--mask-growth-ms 1"), MASKS),
    incident(
        "vllm#49460, TGI#3303",
        "New schemas stall other requests",
        Simulator("--compile-ms 100 --compile-stalls true"),
        {"figures": "compile_stall", "causes": "compile_slower"},
        healthy=Simulator("--compile-ms 100"),
    ),
    incident(
        "vllm#22896, sglang#7320, lmdeploy#4349",
        "Plain requests beside constrained ones write garbage",
        Simulator("--fault garbled"),
        BAD,
    ),
    incident("vllm#49694", "Masks go to the wrong request", Simulator("--fault wrong-mask --fault-rate 0.2"), BAD),
    incident("xgrammar#595", "An optional property takes any type", Vllm(release="xgrammar==0.2.1"), BAD),
    incident(
        "xgrammar#749, llguidance#321",
        "A length beside a `pattern` is dropped",
        Vllm("--structured-outputs-config.backend xgrammar"),
        BAD,
        properties={"code": {"type": "string", "pattern": "^[a-z ]+$", "maxLength": 12}},
    ),
    incident(
        "xgrammar#618, #639, outlines-core#206",
        "A `format` fails to compile",
        Vllm("--structured-outputs-config.backend outlines"),
        BAD,
        properties={"host": {"type": "string", "format": "hostname"}},
    ),
    incident(
        "xgrammar#616",
        "Many tools compile three times slower",
        Simulator("--tool-compile-ms 30"),
        {"figures": "compile", "causes": "compile_slower"},
        healthy=Simulator("--tool-compile-ms 10"),
    ),
    incident(
        "llama.cpp#27675",
        "Many tools under `auto` slow decoding",
        Simulator("--overlap false --tool-mask-ms 0.07"),
        MASKS,
        healthy=Simulator("--overlap false"),
    ),
    incident(
        "vllm#54453, sglang#31711",
        "Each step scans the history, with thinking",
        Simulator("--history-mask-ms 0.5"),
        MASKS,
    ),
    incident(
        "vllm#44993",
        "With thinking, 10 of 24 answers are invalid",
        Simulator("--fault thinking-unenforced --fault-rate 0.42"),
        BAD,
    ),
    incident("vllm#50477, #53228", "The tool parser does not fit", Vllm("--tool-call-parser llama3_json"), BAD),
    incident(
        "vllm#52846",
        "A long argument is not streamed",
        Simulator("--fault held-arguments"),
        {"figures": "silence", "causes": "output_held_back"},
    ),
    incident(
        "vllm#37150, vllm-ascend#9871",
        "Tokens a step fall from 3.2 to 2.7",
        Simulator("--draft-acceptance 0.74"),
        {"figures": "speculation step_seconds", "causes": "speculation_worse"},
        healthy=Simulator("--draft-acceptance 0.85"),
    ),
    Incident("sglang#25315", "Each request takes four times the KV cache", None),
    incident(
        "sglang#32582, vllm#4852",
        "All decoding is slower",
        Vllm(clock=(("step_ms", 19),)),
        {"figures": "step_seconds decode", "causes": "decoding_slower"},
    ),
    incident(
        "vllm#18819, sglang#14821",
        "With a reasoning parser, nothing is enforced",
        Vllm("--reasoning-parser deepseek_r1"),
        BAD,
    ),
    incident(
        "llama.cpp#18137",
        "Every grammar is slower",
        Simulator("--overlap false --mask-ms 3"),
        MASKS,
        healthy=Simulator("--overlap false"),
    ),
]
