#!/usr/bin/env python3
"""Check quern-llm against transformers on tiny models with changed files, and on real ones, which it downloads."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from checks import logits_from, program_from_arguments, report, run, worst_error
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


def quern_logits(program: Path, name: str, tokens: list[int], batch: int, *flags: str) -> Any:
    return logits_from(program, "logits", "-m", name, *flags, tokens=tokens, batch=batch)[0]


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
        worst = worst_error(quern_logits(program, name, tokens, batch, "--exact"), expected)
        finding = f"{name}: {len(tokens)} tokens, {batch} at a time, worst relative L2 {worst:.1e}"
        results.append(report(worst <= TOLERANCE, finding))

    text, _ = run(program, "generate", "-m", name, "-p", PROMPT, "-n", NEW_TOKENS, "--temp", "0", "--raw", "--exact")
    wanted = tokenizer.decode(answer, clean_up_tokenization_spaces=False)
    same = text in (wanted, wanted + "\n")
    results.append(report(same, f"{name}: greedy text {text!r}" + ("" if same else f", not {wanted!r}")))
    results.append(check_rounding(program, name, tokenizer, model))
    return all(results)


def main() -> None:
    program = program_from_arguments(__doc__)
    results = [check_settings(program), *(check(program, name) for name in MODELS)]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
