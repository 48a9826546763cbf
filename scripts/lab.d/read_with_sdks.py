"""Reads the simulator's streams with OpenAI's and Anthropic's own SDKs, which check each event against their types.

Usage: read_with_sdks.py URL
"""

import json
import sys
from typing import Any

import anthropic
import openai

MODEL = "simulated-model"
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"], "additionalProperties": False}
QUESTION: Any = [{"role": "user", "content": "Count."}]


def responses(url: str) -> dict[str, Any]:
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="none", _strict_response_validation=True)

    def final(**fields: Any) -> Any:
        with client.responses.stream(model=MODEL, input=QUESTION, **fields) as stream:
            return stream.get_final_response()

    text = {"format": {"type": "json_schema", "name": "a", "schema": SCHEMA}}
    thought = final(text=text, reasoning={"effort": "low"})
    called = final(tools=[{"type": "function", "name": "count", "parameters": SCHEMA}])
    cut = list(client.responses.create(model=MODEL, input=QUESTION, max_output_tokens=16, stream=True))[-1]
    return {
        "parts": [item.type for item in thought.output],
        "answer": json.loads(thought.output_text),
        "call": [called.output[0].name, json.loads(called.output[0].arguments)],
        "cut": cut.type,
    }


def messages(url: str) -> dict[str, Any]:
    client = anthropic.Anthropic(base_url=url, api_key="none", _strict_response_validation=True)

    def final(max_tokens: int = 200, **fields: Any) -> Any:
        with client.messages.stream(model=MODEL, messages=QUESTION, max_tokens=max_tokens, **fields) as stream:
            return stream.get_final_message()

    config = {"format": {"type": "json_schema", "schema": SCHEMA}}
    thought = final(output_config=config, thinking={"type": "adaptive"})
    called = final(tools=[{"name": "count", "input_schema": SCHEMA}])
    return {
        "parts": [block.type for block in thought.content],
        "answer": json.loads(thought.content[1].text),
        "call": [called.content[0].name, called.content[0].input],
        "cut": final(16).stop_reason,
    }


if __name__ == "__main__":
    print(json.dumps({"responses": responses(sys.argv[1]), "messages": messages(sys.argv[1])}))
