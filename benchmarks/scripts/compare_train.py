#!/usr/bin/env python3
"""Time an epoch of quern-train and of eager PyTorch, in turns, and print Quern's time as a multiple of PyTorch's.

Both train the same net with AdamW in f32, with the same batch and schedule, from images that stay on the device. In
each turn they train for two epochs, and the second counts. PyTorch runs on a GPU if it has one. Without the data set,
both get generated images of the same size.
"""

import argparse
import gzip
import re
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

# As in examples/train/.
USUAL_FOLDER = Path("/usr/share/datasets/fashion-mnist")
PEAK_RATE, WARM_UP, CLASSES = 3e-3, 0.05, 10
EPOCHS = 2


@dataclass(frozen=True)
class Turn:
    seconds: float
    accuracy: float


def read_idx(path: Path) -> torch.Tensor:
    data = path.read_bytes() if path.exists() else gzip.decompress(path.with_suffix(".gz").read_bytes())
    shape = struct.unpack_from(f">{data[3]}I", data, 4)
    return torch.frombuffer(bytearray(data), dtype=torch.uint8, offset=4 + 4 * len(shape)).reshape(shape)


def write_idx(path: Path, values: torch.Tensor) -> None:
    data = bytearray(values.numel())
    torch.frombuffer(data, dtype=torch.uint8).copy_(values.flatten())
    path.write_bytes(struct.pack(f">4B{values.dim()}I", 0, 0, 8, values.dim(), *values.shape) + data)


def generate_data(folder: Path) -> None:
    """Each class is a faint pattern under noise, so that the accuracy still shows whether training works."""
    patterns = torch.randint(40, (CLASSES, 28, 28), dtype=torch.uint8)
    for part, count in (("train", 60000), ("t10k", 10000)):
        labels = torch.randint(CLASSES, (count,))
        noise = torch.randint(216, (count, 28, 28), dtype=torch.uint8)
        write_idx(folder / f"{part}-images-idx3-ubyte", patterns[labels] + noise)
        write_idx(folder / f"{part}-labels-idx1-ubyte", labels)


def read_examples(folder: Path, part: str, device: str) -> tuple[torch.Tensor, torch.Tensor]:
    images, labels = read_idx(folder / f"{part}-images-idx3-ubyte"), read_idx(folder / f"{part}-labels-idx1-ubyte")
    return images.to(device).unsqueeze(1) / 256, labels.to(device).long()


def make_net(height: int, width: int) -> nn.Module:
    net = nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(32 * (height // 4) * (width // 4), 128), nn.ReLU(), nn.Linear(128, CLASSES)),
    )
    for name, parameter in net.named_parameters():
        if name.endswith("weight"):
            nn.init.kaiming_uniform_(parameter)
        else:
            nn.init.zeros_(parameter)
    return net


def train_pytorch(folder: Path, batch: int, device: str) -> Turn:
    images, labels = read_examples(folder, "train", device)
    net = make_net(images.shape[2], images.shape[3]).to(device)
    optimizer = torch.optim.AdamW(net.parameters(), fused=True)
    steps = len(images) // batch
    for epoch in range(EPOCHS):
        started = time.perf_counter()
        order = torch.randperm(len(images), device=device)
        total_loss = torch.zeros((), device=device)
        for step in range(steps):
            done = (epoch * steps + step + 0.5) / (EPOCHS * steps)
            optimizer.param_groups[0]["lr"] = PEAK_RATE * min(done / WARM_UP, (1 - done) / (1 - WARM_UP))
            indices = order[step * batch : (step + 1) * batch]
            loss = nn.functional.cross_entropy(net(images[indices]), labels[indices])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total_loss += loss.detach()
        # This waits for the device.
        total_loss.item()
        seconds = time.perf_counter() - started

    images, labels = read_examples(folder, "t10k", device)
    with torch.no_grad():
        guesses = torch.cat([net(part).argmax(1) for part in images.split(batch)])
    return Turn(seconds, 100 * (guesses == labels).float().mean().item())


def train_quern(command: list[str]) -> Turn:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{result.stderr}")
    print(result.stderr.partition("\n")[0], file=sys.stderr)
    seconds = re.findall(r"^epoch .* ([\d.]+) s$", result.stderr, re.MULTILINE)[-1]
    return Turn(float(seconds), float(re.findall(r"test accuracy: ([\d.]+)%", result.stdout)[-1]))


def compare(args: argparse.Namespace, folder: Path) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    # Quern's f32 arithmetic is exact, so PyTorch's must be.
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    where = torch.cuda.get_device_name() if device == "cuda" else f"{torch.get_num_threads()} threads of the CPU"
    print(f"PyTorch {torch.__version__} on {where}, with batches of {args.batch}")
    command = [args.quern_train, "--data", str(folder), "--epochs", str(EPOCHS), "--batch", str(args.batch)]
    command += ["--device", args.device] if args.device else []

    print(f"{'Quern s':>10}{'accuracy':>10}{'PyTorch s':>12}{'accuracy':>10}{'ratio':>8}")
    ratios = []
    for _ in range(args.turns):
        ours, theirs = train_quern(command), train_pytorch(folder, args.batch, device)
        ratios.append(ours.seconds / theirs.seconds)
        print(f"{ours.seconds:>10.3f}{ours.accuracy:>9.2f}%", end="")
        print(f"{theirs.seconds:>12.3f}{theirs.accuracy:>9.2f}%{ratios[-1]:>8.2f}", flush=True)
    print(f"median ratio: {statistics.median(ratios):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--quern-train", default=str(Path(__file__).parents[2] / "build/bin/quern-train"), help="its path"
    )
    parser.add_argument("--device", help="Quern's device")
    parser.add_argument("--data", type=Path, help="a folder of IDX files; by default Debian's Fashion-MNIST")
    parser.add_argument("--generate", type=Path, metavar="FOLDER", help="only write generated IDX files there")
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--turns", type=int, default=3)
    args = parser.parse_args()
    if args.turns < 1:
        parser.error("--turns must be at least 1")

    torch.manual_seed(1)
    if args.generate:
        args.generate.mkdir(parents=True, exist_ok=True)
        if any(args.generate.glob("*-ubyte*")):
            parser.error(f"{args.generate} already holds IDX files")
        generate_data(args.generate)
    elif args.data or USUAL_FOLDER.exists():
        compare(args, args.data or USUAL_FOLDER)
    else:
        print(f"There is no {USUAL_FOLDER}, so the images are generated")
        with tempfile.TemporaryDirectory() as folder:
            generate_data(Path(folder))
            compare(args, Path(folder))


if __name__ == "__main__":
    main()
