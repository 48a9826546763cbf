"""Asks the simulator for speech with each vendor's own SDK, and prints how many bytes of 8 kHz μ-law came.

Usage: hear_with_sdks.py URL KEY TEXT
"""

import json
import sys

from cartesia import Cartesia
from deepgram import DeepgramClient
from deepgram.environment import DeepgramClientEnvironment
from elevenlabs.client import ElevenLabs


def elevenlabs(url: str, key: str, text: str) -> bytes:
    speech = ElevenLabs(base_url=url, api_key=key).text_to_speech
    return b"".join(speech.stream("voice", text=text, output_format="ulaw_8000"))


def cartesia(url: str, key: str, text: str) -> bytes:
    reply = Cartesia(base_url=url, api_key=key).tts.generate(
        model_id="sonic-3",
        transcript=text,
        voice={"id": "voice"},
        output_format={"container": "raw", "encoding": "pcm_mulaw", "sample_rate": 8000},
    )
    return reply.read()


def deepgram(url: str, key: str, text: str) -> bytes:
    here = DeepgramClientEnvironment(base=url, production=url, agent=url, agent_rest=url)
    audio = DeepgramClient(environment=here, api_key=key).speak.v1.audio
    return b"".join(audio.generate(text=text, encoding="mulaw", container="none", sample_rate=8000))


if __name__ == "__main__":
    print(json.dumps({vendor.__name__: len(vendor(*sys.argv[1:])) for vendor in (elevenlabs, cartesia, deepgram)}))
