"""Records Piper's voices at three speeds, as raw 16-bit PCM, and prints each file with its text and sample rate.

The voices are English ones. Two are given the phonemes of another language, which they speak with an accent.
Usage: record_voices.py VOICES_FOLDER OUTPUT_FOLDER
"""

import json
import sys
from pathlib import Path

from piper import PiperVoice, SynthesisConfig

TEXTS = {
    "en-us": "The morning train to the coast leaves from platform four. Please have your ticket ready.",
    "de": "Der Morgenzug an die Küste fährt von Gleis vier. Bitte halten Sie Ihre Fahrkarte bereit.",
    "cmn": "开往海边的早班火车从四号站台出发。请准备好您的车票。",
}

if __name__ == "__main__":
    recordings = []
    for model, (language, text) in zip(sorted(Path(sys.argv[1]).rglob("en_??-*.onnx")), TEXTS.items(), strict=True):
        voice = PiperVoice.load(model)
        voice.config.espeak_voice = language
        for speed in (0.5, 1, 2):
            sentences = voice.synthesize(text, SynthesisConfig(length_scale=1 / speed))
            file = Path(sys.argv[2], f"{model.stem}-{language}-{speed}.pcm")
            file.write_bytes(b"".join(sentence.audio_int16_bytes for sentence in sentences))
            recordings.append({"file": str(file), "text": text, "rate": voice.config.sample_rate})
    print(json.dumps(recordings))
