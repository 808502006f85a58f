#!/usr/bin/env python3
"""Time ops with `quern-bench ops` and with PyTorch, and print Quern's time as a multiple of PyTorch's.

PyTorch runs on a GPU if it has one. Its calls are then replayed from a CUDA graph between two events, so that neither
side's time includes work on the host. Both take turns among enough operands to find none of them in a cache.
"""

import argparse
import math
import re
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from compare import run_for_json

# As in ops_timing.cpp.
WORKING_SET_BYTES, MOST_CALLS = 192 << 20, 64
RUNS = 7


@dataclass(frozen=True)
class Case:
    """What a name such as "top_k f16 512x128 k 8" says."""

    op: str
    dtype: torch.dtype
    shapes: list[list[int]]
    options: dict[str, int]

    @staticmethod
    def parse(name: str) -> "Case":
        return Case(
            op=name.split()[0],
            dtype=torch.float16 if "f16" in name.split() else torch.float32,
            shapes=[[int(size) for size in word.split("x")] for word in re.findall(r"\d+(?:x\d+)+", name)],
            options={key: int(number) for key, number in re.findall(r"([a-z]+) (\d+)(?= |$)", name)},
        )

    @property
    def axis(self) -> int:
        return self.options.get("axis", -1)


# Each takes the case and a tensor for each of its shapes.
PEERS: dict[str, Callable[..., Any]] = {
    "sum": lambda case, x: x.sum(case.axis),
    "mean": lambda case, x: x.mean(case.axis),
    "max": lambda case, x: x.amax(case.axis),
    "argmax": lambda case, x: x.argmax(case.axis),
    "cumsum": lambda case, x: x.cumsum(case.axis),
    "argsort": lambda case, x: x.argsort(dim=case.axis, stable=True),
    "top_k": lambda case, x: x.topk(case.options["k"], case.axis),
    "conv_2d": lambda case, x, w: torch.nn.functional.conv2d(
        x, w, stride=case.options["stride"], padding=w.shape[-1] // 2, groups=x.shape[1] // w.shape[1]
    ),
}


def seconds_on_gpu(calls: Callable[[], object]) -> list[float]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        calls()
    graph.replay()
    seconds = []
    for _ in range(RUNS):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        seconds.append(start.elapsed_time(end) / 1e3)
    return seconds


def seconds_on_cpu(calls: Callable[[], object]) -> list[float]:
    seconds = []
    for _ in range(RUNS):
        start = time.perf_counter()
        calls()
        seconds.append(time.perf_counter() - start)
    return seconds


def time_pytorch(case: Case, device: str) -> float:
    """The median microseconds of one call."""
    operand_bytes = sum(math.prod(shape) for shape in case.shapes) * case.dtype.itemsize
    count = min(MOST_CALLS, math.ceil(WORKING_SET_BYTES / operand_bytes))
    operands = [[torch.randn(shape, dtype=case.dtype, device=device) for shape in case.shapes] for _ in range(count)]

    def calls() -> list[Any]:
        return [PEERS[case.op](case, *tensors) for tensors in operands]

    calls()
    return statistics.median((seconds_on_gpu if device == "cuda" else seconds_on_cpu)(calls)) / count * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("filters", nargs="*", metavar="FILTER", help="the start of a case's name; by default, all")
    parser.add_argument(
        "--quern-bench", default=str(Path(__file__).parents[2] / "build/bin/quern-bench"), help="its path"
    )
    parser.add_argument("--device", help="Quern's device")
    args = parser.parse_args()
    filters = args.filters or [f"{op} " for op in PEERS]
    for text in filters:
        if text.partition(" ")[0] not in PEERS:
            parser.error(f"'{text}' starts with none of {', '.join(PEERS)}")

    device = "cuda" if torch.cuda.is_available() else "cpu"
    # Quern's f32 arithmetic is exact, so PyTorch's must be.
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    print(f"PyTorch {torch.__version__} on {torch.cuda.get_device_name() if device == 'cuda' else 'the CPU'}")
    print(f"{'case':<56}{'Quern us':>10}{'PyTorch us':>12}{'ratio':>7}")
    for text in filters:
        chosen = ["--device", args.device] if args.device else []
        limits, *rows = run_for_json([args.quern_bench, "ops", text, *chosen, "--json"])
        print(f"'{text}' on {limits['device']}", file=sys.stderr)
        # A case's first row is that of the variant that a plan would choose.
        times: dict[str, float] = {}
        for row in rows:
            if row["name"].startswith(text):
                times.setdefault(row["name"], row["microseconds"])
        for name, ours in times.items():
            theirs = time_pytorch(Case.parse(name), device)
            print(f"{name:<56}{ours:>10.1f}{theirs:>12.1f}{ours / theirs:>7.2f}", flush=True)


if __name__ == "__main__":
    main()
