#!/usr/bin/env python3
"""Time Quern and llama.cpp on the same GGUF file, and print the ratio of their speeds.

The two take turns, so that a machine whose speed drifts slows both alike. Each ratio is the median over the rounds.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True, order=True)
class Test:
    depth: int
    name: str
    tokens: int


Speeds = dict[Test, float]
"""Tokens a second."""


def run_for_json(command: list[str]) -> Any:
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    except OSError as error:
        sys.exit(f"cannot run {command[0]}: {error.strerror}")
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)} failed with status {done.returncode}:\n{done.stderr}")
    return json.loads(done.stdout)


def shared_flags(args: argparse.Namespace) -> list[str]:
    return ["-m", args.model, "-p", args.prompt, "-n", str(args.decode), "-d", args.depth, "-r", str(args.repeats)]


def time_quern(args: argparse.Namespace) -> Speeds:
    device = ["--device", args.device] if args.device else []
    output = run_for_json([args.quern_bench, "llm", *shared_flags(args), *device, "--json"])
    return {
        Test(result["depth"], name, result[f"{name}_tokens"]): result[f"{name}_tokens_per_s"]
        for result in (output if isinstance(output, list) else [output])
        for name in ("prompt", "decode")
        if result[f"{name}_tokens"] > 0
    }


def time_llama_cpp(args: argparse.Namespace) -> Speeds:
    speeds: Speeds = {}
    for result in run_for_json(
        [args.llama_bench, *shared_flags(args), "-t", str(args.threads), "-fa", "1", "-o", "json"]
    ):
        name, tokens = ("prompt", result["n_prompt"]) if result["n_prompt"] else ("decode", result["n_gen"])
        speeds[Test(result["n_depth"], name, tokens)] = statistics.median(result["samples_ts"])
    return speeds


def print_table(rounds: list[tuple[Speeds, Speeds]]) -> None:
    print(f"{'test':<7}{'tokens':>7}{'depth':>7}{'Quern':>11}{'llama.cpp':>11}{'ratio':>7}  range")
    for test in sorted(rounds[0][0]):
        ours = statistics.median(quern[test] for quern, _ in rounds)
        theirs = statistics.median(peer[test] for _, peer in rounds)
        ratios = [quern[test] / peer[test] for quern, peer in rounds]
        print(
            f"{test.name:<7}{test.tokens:>7}{test.depth:>7}{ours:>11.1f}{theirs:>11.1f}"
            f"{statistics.median(ratios):>7.2f}  {min(ratios):.2f} to {max(ratios):.2f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("llama_bench", help="llama.cpp's llama-bench, built for this machine")
    parser.add_argument("model", help="a GGUF file")
    parser.add_argument(
        "--quern-bench", default=str(Path(__file__).parents[2] / "build/bin/quern-bench"), help="its path"
    )
    parser.add_argument("--device", help="Quern's device")
    parser.add_argument("-p", "--prompt", default="512", help="tokens of the prompt test, or a comma list")
    parser.add_argument("-n", "--decode", type=int, default=128, help="tokens of the decode test")
    parser.add_argument("-d", "--depth", default="0", help="tokens already in the KV cache, or a comma list")
    parser.add_argument("-r", "--repeats", type=int, default=3, help="timed runs of each test in a turn")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each engine")
    parser.add_argument("-t", "--threads", type=int, default=len(os.sched_getaffinity(0)), help="llama.cpp's threads")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")

    rounds = []
    for number in range(1, args.rounds + 1):
        print(f"round {number} of {args.rounds}", file=sys.stderr)
        rounds.append((time_quern(args), time_llama_cpp(args)))
    print_table(rounds)


if __name__ == "__main__":
    main()
