#!/usr/bin/env python3
"""Check the tutorial's program against transformers, and the tutorial's output against both. Downloads the model."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from transformers import AutoModel, AutoTokenizer

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"
SHOWN = ["A quern grinds grain.", "Millstones turn wheat into flour.", "The train leaves at 9:15."]
# An empty one, words of many pieces, and enough tokens for several tiles of attention.
OTHERS = ["", "Antidisestablishmentarianism isn't $3.50!", "The upper stone turns, and the lower one stays. " * 20]
# The program prints four decimals.
TOLERANCE = 2e-4


def expected_cosines(sentences: list[str]) -> np.ndarray:
    batch = AutoTokenizer.from_pretrained(MODEL)(sentences, padding=True, return_tensors="pt")
    with torch.no_grad():
        states = AutoModel.from_pretrained(MODEL)(**batch).last_hidden_state
    vectors = torch.nn.functional.normalize((states * batch.attention_mask[..., None]).sum(1))
    return (vectors @ vectors.T).numpy()


def check(source: str, lines: list[str], sentences: list[str]) -> bool:
    table = np.array([line.split()[: len(sentences)] for line in lines], dtype=float)
    error = np.abs(table - expected_cosines(sentences)).max()
    passed = bool(error < TOLERANCE)
    print(f"{'ok  ' if passed else 'FAIL'} {source}: {len(sentences)} sentences, within {error:.1e} of transformers")
    return passed


def main() -> None:
    hf_hub_download(MODEL, "vocab.txt")
    folder = Path(hf_hub_download(MODEL, "model.safetensors")).parent
    results = []
    for sentences in (SHOWN, SHOWN + OTHERS):
        output = subprocess.check_output([Path(sys.argv[1]) / "quern-similarity", folder, *sentences], text=True)
        results.append(check("quern-similarity", output.splitlines(), sentences))
    printed = [line for line in TUTORIAL.read_text(encoding="utf-8").splitlines() if line.endswith(tuple(SHOWN))]
    results.append(check(TUTORIAL.name, printed, SHOWN))
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
