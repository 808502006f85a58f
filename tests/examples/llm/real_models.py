#!/usr/bin/env python3
"""Check quern-llm against transformers on tiny models with changed files, and on real ones, which it downloads."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from real_settings import check_settings
from transformers import AutoModelForCausalLM, AutoTokenizer

MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"]
PROMPT = "A quern is a pair of stones for grinding grain by hand. The lower stone stays still, while the upper one"
NEW_TOKENS = 32
TOLERANCE = 1e-3
LICENCE = Path("/usr/share/common-licenses/GPL-3")
PASSAGE = 256
# What rounding the activations may add to the KL divergence that quantizing the weights causes.
MOST_DIVERGENCE_RATIO = 1.6


def run_quern(program: Path, command: str, name: str, *flags: str) -> str:
    done = subprocess.run([program, command, "-m", name, *flags], capture_output=True, check=False)
    if done.returncode != 0:
        sys.exit(f"quern-llm {command} failed on {name}:\n{done.stderr.decode(errors='replace')}")
    return done.stdout.decode(errors="replace")


def quern_logits(program: Path, name: str, tokens: list[int], batch: int, *flags: str) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/logits.npy"
        listed = ",".join(map(str, tokens))
        run_quern(program, "logits", name, "--tokens", listed, "--batch", str(batch), "--out", path, *flags)
        return np.load(path)


def report(passed: bool, finding: str) -> bool:
    print(f"{'ok  ' if passed else 'FAIL'} {finding}", flush=True)
    return passed


def check_rounding(program: Path, name: str, tokenizer: Any, model: Any) -> bool:
    # One passage's figure moves by a tenth when a last bit changes.
    text = LICENCE.read_text()
    passages = [tokenizer(text[start : start + 3000]).input_ids[:PASSAGE] for start in range(3000, 27000, 6000)]
    with torch.no_grad():
        expected = model(torch.tensor(passages)).logits.log_softmax(-1)

    def divergence(batch: int, *flags: str) -> float:
        logits = np.stack([quern_logits(program, name, ids, batch, "--quant", "q8_0", *flags) for ids in passages])
        return float((expected.exp() * (expected - torch.from_numpy(logits).log_softmax(-1))).sum(-1).mean())

    exact, prompt, decode = divergence(PASSAGE, "--exact"), divergence(PASSAGE), divergence(1)
    finding = f"{name} in q8_0: KL divergence {prompt:.5f} at once and {decode:.5f} one by one, {exact:.5f} if exact"
    return report(max(prompt, decode) <= MOST_DIVERGENCE_RATIO * exact, finding)


def check(program: Path, name: str) -> bool:
    tokenizer: Any = AutoTokenizer.from_pretrained(name)
    model: Any = AutoModelForCausalLM.from_pretrained(name).float()
    prompt = tokenizer(PROMPT, return_tensors="pt")
    with torch.no_grad():
        sequence = model.generate(**prompt, max_new_tokens=NEW_TOKENS, do_sample=False)
        expected = model(sequence).logits[0].numpy()
    tokens: list[int] = sequence[0].tolist()
    answer = tokens[prompt.input_ids.shape[1] :]
    results = [report(len(answer) == NEW_TOKENS, f"{name}: transformers continues for {len(answer)} tokens")]

    for batch in (len(tokens), 7, 1):
        difference = quern_logits(program, name, tokens, batch, "--exact") - expected
        worst = (np.linalg.norm(difference, axis=1) / np.linalg.norm(expected, axis=1)).max()
        finding = f"{name}: {len(tokens)} tokens, {batch} at a time, worst relative L2 {worst:.1e}"
        results.append(report(worst <= TOLERANCE, finding))

    text = run_quern(program, "generate", name, "-p", PROMPT, "-n", str(NEW_TOKENS), "--temp", "0", "--raw", "--exact")
    wanted = tokenizer.decode(answer, clean_up_tokenization_spaces=False)
    same = text in (wanted, wanted + "\n")
    results.append(report(same, f"{name}: greedy text {text!r}" + ("" if same else f", not {wanted!r}")))
    results.append(check_rounding(program, name, tokenizer, model))
    return all(results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bin", type=Path, help="the folder that holds quern-llm")
    program = parser.parse_args().bin.resolve() / "quern-llm"
    if not program.is_file():
        parser.error(f"{program} does not exist")
    results = [check_settings(program), *(check(program, name) for name in MODELS)]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
