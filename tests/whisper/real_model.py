#!/usr/bin/env python3
"""Check quern-whisper against transformers on openai/whisper-tiny, which it downloads, and compare their times.

The speech comes from espeak-ng. Needs torch, transformers and soundfile. Times leave out loading the model.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from transformers import WhisperForConditionalGeneration, WhisperProcessor, logging

MODEL = "openai/whisper-tiny"
RATE = 16000
SHORT = "The miller gets up early in the morning and carries the grain down to the river."
LONG = (
    f"{SHORT} The water turns the wheel, and the wheel turns the stone. By the middle of the day there are twenty "
    "bags of flour standing by the door. His daughter takes them to the market in the next town, where the baker is "
    "waiting for her. They talk about the weather and the price of bread. In the evening she walks home along the "
    "old road, and counts the money on the kitchen table. It is enough to buy a new roof before the winter comes. "
    "The family sits down to dinner, and nobody says a word about work until the next morning."
)
GERMAN = "Guten Morgen. Das Wetter ist heute sehr schön, und wir gehen in die Stadt."


def speak(text: str, voice: str, path: Path) -> Path:
    """Save the speech at 16 kHz, so that both programs get the same samples, and beside it as espeak-ng made it."""
    original = path.with_suffix(".original.wav")
    subprocess.run(["espeak-ng", "-v", voice, "-s", "150", "-w", original, text], check=True)
    sound, rate = soundfile.read(original)
    count = len(sound) * RATE // rate
    soundfile.write(path, np.fft.irfft(np.fft.rfft(sound), count) * count / len(sound) * 0.9, RATE)
    return path


class Programs:
    def __init__(self, folder: Path, repeats: int) -> None:
        self.quern, self.repeats = folder / "quern-whisper", repeats
        self.processor: Any = WhisperProcessor.from_pretrained(MODEL)
        self.model: Any = WhisperForConditionalGeneration.from_pretrained(MODEL)

    def run_quern(self, path: Path, *flags: str) -> tuple[str, float]:
        done = subprocess.run([self.quern, "-m", MODEL, path, *flags], capture_output=True, text=True, check=False)
        seconds = re.search(r"of sound in ([\d.]+) s", done.stderr)
        if done.returncode != 0 or seconds is None:
            sys.exit(f"quern-whisper failed on {path.name}:\n{done.stderr}")
        return " ".join(done.stdout.split()), float(seconds[1])

    def run_transformers(self, path: Path, **task: Any) -> tuple[str, float]:
        start = time.perf_counter()
        sound, _ = soundfile.read(path, dtype="float32")
        padding = "longest" if len(sound) > 30 * RATE else "max_length"
        features = self.processor(sound, sampling_rate=RATE, truncation=False, padding=padding, return_tensors="pt")
        tokens = self.model.generate(features.input_features, num_beams=1, do_sample=False, **task)[0]
        return " ".join(self.processor.decode(tokens, skip_special_tokens=True).split()), time.perf_counter() - start

    def compare(self, path: Path, *flags: str, **task: Any) -> bool:
        runs = [(self.run_quern(path, *flags), self.run_transformers(path, **task)) for _ in range(self.repeats)]
        ours, theirs = (min(side, key=lambda run: run[1]) for side in zip(*runs, strict=True))
        times = f"{ours[1]:.2f} s against {theirs[1]:.2f} s for {soundfile.info(path).duration:.0f} s of sound"
        return report(ours[0], theirs[0], f"{' '.join([path.name, *flags])}: {times}")


def report(text: str, expected: str, case: str) -> bool:
    print(f"ok   {case}" if text == expected else f"FAIL {case}\n  got    {text}\n  wanted {expected}", flush=True)
    return text == expected


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bin", type=Path, help="the folder of the built programs")
    parser.add_argument("--repeats", type=int, default=2, help="take the best time of this many; the first compiles")
    parser.add_argument("--keep", type=Path, help="leave the recordings in this folder")
    args = parser.parse_args()
    logging.set_verbosity_error()
    programs = Programs(args.bin, args.repeats)
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.keep or Path(scratch)
        short, long = speak(SHORT, "en-us", folder / "short.wav"), speak(LONG, "en-us", folder / "long.wav")
        german = speak(GERMAN, "de", folder / "german.wav")
        passed = [
            programs.compare(short),
            programs.compare(long, return_timestamps=True),
            programs.compare(long, "--exact", return_timestamps=True),
            programs.compare(german),
            programs.compare(german, "--translate", task="translate"),
        ]

        original = short.with_suffix(".original.wav")
        expected = programs.run_quern(original)[0]
        sound, rate = soundfile.read(original)
        for suffix in (".flac", ".ogg", ".mp3"):
            soundfile.write(short.with_suffix(suffix), np.stack([sound, sound], axis=1), rate)
            passed.append(report(programs.run_quern(short.with_suffix(suffix))[0], expected, f"stereo {suffix}"))
        passed.append(report(programs.run_quern(original, "--quant", "q8_0")[0], expected, "q8_0"))
        subtitles = json.loads(programs.run_quern(german, "--format", "json")[0])
        passed.append(report(subtitles["language"], "de", "German is detected"))
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
