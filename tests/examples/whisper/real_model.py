#!/usr/bin/env python3
"""Check quern-whisper against transformers on openai/whisper-tiny, which it downloads, and compare their times.

Then check it on awkward recordings: odd files, silence, noise, music and quiet or repeated speech.
The speech comes from espeak-ng. Needs ffmpeg, torch, transformers and soundfile.
Times leave out loading the model.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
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
PROMPT = "A miller, his grain and a river."
SIX = (
    "The water turns the wheel.",
    "In the evening she walks home along the old road.",
    "They talk about the weather and the price of bread.",
    "She counts the money on the kitchen table.",
    "It is enough to buy a new roof before the winter comes.",
    "The family sits down to dinner.",
)
KEY_WORDS = ("wheel", "evening", "price", "money", "winter", "family")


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

    def transcript(self, path: Path, piped: bool = False) -> Any:
        command: list[Any] = [self.quern, "-m", MODEL, "-" if piped else path, "--format", "json"]
        done = subprocess.run(command, input=path.read_bytes() if piped else b"", capture_output=True, check=False)
        if done.returncode != 0:
            sys.exit(f"quern-whisper failed on {path.name}:\n{done.stderr.decode()}")
        transcript = json.loads(done.stdout)
        return transcript | {"text": " ".join(segment["text"] for segment in transcript["segments"]).lower()}

    def run_transformers(self, path: Path, **task: Any) -> tuple[str, float]:
        start = time.perf_counter()
        sound, _ = soundfile.read(path, dtype="float32")
        padding = "longest" if len(sound) > 30 * RATE else "max_length"
        features = self.processor(sound, sampling_rate=RATE, truncation=False, padding=padding, return_tensors="pt")
        tokens = self.model.generate(features.input_features, num_beams=1, return_timestamps=True, **task)[0]
        return " ".join(self.processor.decode(tokens, skip_special_tokens=True).split()), time.perf_counter() - start

    def compare(self, path: Path, *flags: str, **task: Any) -> bool:
        runs = [(self.run_quern(path, *flags), self.run_transformers(path, **task)) for _ in range(self.repeats)]
        ours, theirs = (min(side, key=lambda run: run[1]) for side in zip(*runs, strict=True))
        times = f"{ours[1]:.2f} s against {theirs[1]:.2f} s for {soundfile.info(path).duration:.0f} s of sound"
        return report(ours[0], theirs[0], f"{' '.join([path.name, *flags])}: {times}")


def report(text: str, expected: str, case: str) -> bool:
    print(f"ok   {case}" if text == expected else f"FAIL {case}\n  got    {text}\n  wanted {expected}", flush=True)
    return text == expected


def verify(holds: bool, transcript: Any, case: str) -> bool:
    spoken = [(segment["start"], segment["text"]) for segment in transcript["segments"]]
    print(f"ok   {case}" if holds else f"FAIL {case}\n  got {transcript['language']} {spoken}", flush=True)
    return holds


def has_all_six(transcript: Any, times: int = 1) -> bool:
    return all(transcript["text"].count(word) == times for word in KEY_WORDS)


def check_files(programs: Programs, six: Path) -> Iterator[bool]:
    def convert(name: str, options: str) -> Path:
        path = six.with_name(name)
        command = ["ffmpeg", "-y", "-v", "error", "-i", six, *options.split()]
        if options.endswith(" -"):
            path.write_bytes(subprocess.run(command, capture_output=True, check=True).stdout)
        else:
            subprocess.run([*command, path], check=True)
        return path

    interrupted, wav = six.with_name("interrupted.wav"), six.read_bytes()
    interrupted.write_bytes(wav[:4] + bytes(4) + wav[8:40] + bytes(4) + wav[44:])
    for path, piped in (
        (convert("piped.mp3", "-q:a 2 -f mp3 -"), False),
        (interrupted, False),
        (convert("call.webm", ""), False),
        (convert("video.mp4", "-f lavfi -i color=s=32x32:r=5 -shortest -c:v mpeg4"), False),
        (convert("memo.m4a", "-ar 44100"), True),
        (convert("six.flac", ""), True),
        (convert("opposite.wav", "-af pan=stereo|c0=c0|c1=-1*c0"), False),
    ):
        transcript = programs.transcript(path, piped)
        yield verify(has_all_six(transcript), transcript, path.name + (" on standard input" if piped else ""))


def check_sounds(programs: Programs, six: Path, german: Path) -> Iterator[bool]:
    def hear(*pieces: Any) -> Any:
        soundfile.write(six.with_name("mixed.wav"), np.concatenate(pieces), RATE, subtype="FLOAT")
        return programs.transcript(six.with_name("mixed.wav"))

    def starts_at(transcript: Any, seconds: float, error: float = 0.2) -> bool:
        return bool(transcript["segments"]) and abs(transcript["segments"][0]["start"] - seconds) < error

    speech, deutsch = soundfile.read(six)[0], soundfile.read(german)[0]
    clock = np.arange(32 * RATE) / RATE
    silence, noise = 0 * clock, np.random.default_rng(1).normal(0, 0.03, len(clock))
    hum = 0.2 * np.sin(2 * np.pi * 50 * clock) + 0.05 * np.sin(2 * np.pi * 150 * clock)
    note, since = np.divmod(clock[: 12 * RATE], 0.5)
    pitch = 220 * 2 ** (note * 7 % 12 / 12)
    music = sum(0.2 / n * np.exp(-4 * n * since) * np.sin(2 * np.pi * n * pitch * since) for n in range(1, 6))
    gusts = (noise * (1 + np.sin(2 * np.pi * 3 * clock)))[: 12 * RATE]

    heard = hear(silence, noise, hum, silence, gusts, silence, music)
    yield verify(not heard["segments"], heard, "no words in silence, noise, hum or music")
    heard = hear(silence, speech, silence)
    yield verify(has_all_six(heard) and starts_at(heard, 32), heard, "speech after silence")
    for name, before, error in (("silence", silence, 0.2), ("noise", noise, 0.2), ("music", music, 1.5)):
        heard = hear(before, deutsch)
        is_right = heard["language"] == "de" and starts_at(heard, len(before) / RATE, error)
        yield verify(is_right, heard, f"German after {name}")
    heard = hear(speech / 30000)
    yield verify(has_all_six(heard), heard, "speech at -90 dB")
    heard = hear(speech, speech / 100)
    yield verify(has_all_six(heard, 2), heard, "quiet speech after loud")
    words = [soundfile.read(speak(word, "en-us", six.with_name("word.wav")))[0] for word in ("Yes.", "No.", "Six.")]
    heard = hear(*[piece for word in words for piece in (silence[: 3 * RATE], word)])
    yield verify(len(heard["text"].split()) == 3, heard, "single words between pauses")
    heard = hear(*[soundfile.read(speak(SIX[5], "en-us", six.with_name("once.wav")))[0]] * 12)
    yield verify(heard["text"].count("family") == 12, heard, "a sentence that is said twelve times")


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
            programs.compare(long),
            programs.compare(long, "--exact"),
            programs.compare(german),
            programs.compare(short, "--prompt", PROMPT, prompt_ids=programs.processor.get_prompt_ids(PROMPT, "pt")),
            programs.compare(german, "--translate", task="translate"),
        ]

        original = short.with_suffix(".original.wav")
        expected = programs.run_quern(original)[0]
        sound, rate = soundfile.read(original)
        for suffix in (".flac", ".ogg", ".mp3"):
            soundfile.write(short.with_suffix(suffix), np.stack([sound, sound], axis=1), rate)
            passed.append(report(programs.run_quern(short.with_suffix(suffix))[0], expected, f"stereo {suffix}"))
        passed.append(report(programs.run_quern(original, "--quant", "q8_0")[0], expected, "q8_0"))

        six = speak(" ".join(SIX), "en-us", folder / "six.wav")
        passed += [*check_files(programs, six.with_suffix(".original.wav")), *check_sounds(programs, six, german)]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
