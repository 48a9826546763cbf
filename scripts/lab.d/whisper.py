"""Whisper behind OpenAI's POST /v1/audio/transcriptions, for 16-bit mono WAV of up to 30 s.

Usage: whisper.py MODEL_FOLDER PORT
"""

import io
import sys
import threading
import wave
from typing import Annotated

import numpy as np
import torch
import uvicorn
from fastapi import FastAPI, File, Form
from transformers import WhisperForConditionalGeneration, WhisperProcessor

RATE = 16_000

app, lock = FastAPI(), threading.Lock()
processor = WhisperProcessor.from_pretrained(sys.argv[1])
whisper = WhisperForConditionalGeneration.from_pretrained(sys.argv[1])


def resampled(file: bytes) -> np.ndarray:
    with wave.open(io.BytesIO(file)) as wav:
        samples, rate = np.frombuffer(wav.readframes(wav.getnframes()), "<i2") / 32768, wav.getframerate()
    count = len(samples) * RATE // rate
    return np.asarray(np.fft.irfft(np.fft.rfft(samples), count) * count / len(samples))


def models() -> dict[str, object]:
    return {"object": "list", "data": [{"id": "whisper", "object": "model"}]}


def transcribe(file: Annotated[bytes, File()], language: Annotated[str | None, Form()] = None) -> dict[str, str]:
    features = processor(resampled(file), sampling_rate=RATE, return_tensors="pt").input_features
    with lock, torch.inference_mode():
        tokens = whisper.generate(features, language=language, task="transcribe", max_new_tokens=128)
    return {"text": processor.batch_decode(tokens, skip_special_tokens=True)[0]}


if __name__ == "__main__":
    app.get("/v1/models")(models)
    app.post("/v1/audio/transcriptions")(transcribe)
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[2]), log_level="warning")
