#!/usr/bin/env python3
"""Run a real model on the adreno and intel kernels, on a device that can stand in for both. Needs transformers."""

import re
import sys
from pathlib import Path
from typing import Any

import torch
from checks import logits_from, program_from_arguments, report, worst_error
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "A quern is a pair of stones for grinding grain by hand."
FAMILIES = ["adreno", "intel"]
EXACT_TOLERANCE = 1e-3
# Rounded activations move a deep model's logits by a few percent. A wrong kernel moves them by about 100%.
ROUNDED_TOLERANCE = 0.1


def logits_on(program: Path, family: str, tokens: list[int], flags: list[str]) -> tuple[Any, str]:
    """The logits and the plan. The last token comes alone, so both a GEMM and the mat-vec run."""
    command = ["env", f"QUERN_FAMILY={family}", "QUERN_LOG=warning", program, "logits", "-m", MODEL, "--explain"]
    return logits_from(*command, *flags, tokens=tokens, batch=len(tokens) - 1)


def check(program: Path, family: str, tokens: list[int], flags: list[str], expected: Any) -> bool:
    logits, plan = logits_on(program, family, tokens, flags)
    worst = worst_error(logits, expected)
    steps = [line for line in plan.splitlines() if "mul_mat" in line]
    products = {found[0] for line in steps if (found := re.search(r"\b[a-z]+/\w+", line))}
    warnings = [line for line in plan.splitlines() if "warning" in line]
    passed = bool(
        worst <= (EXACT_TOLERANCE if "--exact" in flags else ROUNDED_TOLERANCE)
        and f"{family}/matvec" in products
        and any("gemm" in name for name in products)
        and all(name.startswith(f"{family}/") for name in products)
        and not warnings
    )
    finding = f"{family} {' '.join(flags)}: worst relative L2 {worst:.1e} with {', '.join(sorted(products))}"
    return report(passed, " ".join([finding, *warnings]))


def main() -> None:
    program = program_from_arguments(__doc__)
    tokenizer: Any = AutoTokenizer.from_pretrained(MODEL)
    model: Any = AutoModelForCausalLM.from_pretrained(MODEL).float()
    tokens: list[int] = tokenizer(PROMPT).input_ids
    with torch.no_grad():
        expected = model(torch.tensor([tokens])).logits[0].numpy()
    # transformers has no q4_0, so there the yardstick is the cpu family in f32 on the same quantized weights.
    quantized, _ = logits_on(program, "cpu", tokens, ["--quant", "q4_0", "--exact"])

    results = []
    for family in FAMILIES:
        results.append(check(program, family, tokens, ["--exact"], expected))
        results.append(check(program, family, tokens, ["--quant", "q4_0"], quantized))
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
