"""What the comparisons of quern-llm with other programs share."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np


def program_from_arguments(description: str | None) -> Path:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("bin", type=Path, help="the folder that holds quern-llm")
    return Path(parser.parse_args().bin).resolve() / "quern-llm"


def run(*command: object) -> tuple[str, str]:
    """Standard output and standard error. A failure ends the script."""
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, check=False)
    out, err = done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")
    if done.returncode != 0:
        sys.exit(f"{' '.join(words)} failed:\n{(out + err)[-3000:]}")
    return out, err


def logits_from(*command: object, tokens: list[int], batch: int) -> tuple[Any, str]:
    """What a `quern-llm logits` command writes, and its standard error."""
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/logits.npy"
        _, err = run(*command, "--tokens", ",".join(map(str, tokens)), "--batch", batch, "--out", path)
        return np.load(path), err


def worst_error(logits: Any, expected: Any) -> float:
    """The greatest relative L2 error of any position."""
    return float((np.linalg.norm(logits - expected, axis=1) / np.linalg.norm(expected, axis=1)).max())


def report(passed: bool, finding: str) -> bool:
    print(f"{'ok  ' if passed else 'FAIL'} {finding}", flush=True)
    return passed
