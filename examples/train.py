"""One epoch of a small model. Unless --fixed is given, each item parses the whole index again."""

from __future__ import annotations

import argparse
import json
import random
import time
from pathlib import Path

import torch

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--fixed", action="store_true")
parser.add_argument("--side", type=int, default=224, help="of an image, in pixels")
OPTIONS = parser.parse_args()
FIXED, SIDE = OPTIONS.fixed, OPTIONS.side
FOLDER = Path(f"images-{SIDE}")
ITEMS, SHRUNK_SIDE, CLASSES = 2000, 32, 10


def make_data() -> None:
    FOLDER.mkdir()
    for number in range(ITEMS):
        (FOLDER / f"{number}.raw").write_bytes(random.getrandbits(8 * SIDE * SIDE).to_bytes(SIDE * SIDE, "big"))
    index = [{"file": f"{number}.raw", "label": number % CLASSES} for number in range(ITEMS)]
    (FOLDER / "index.json").write_text(json.dumps(index))


def read_index() -> list[dict[str, str]]:
    with open(FOLDER / "index.json") as index:
        return list(json.load(index))


class Images:
    def __init__(self) -> None:
        self.index = read_index()

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, number: int) -> tuple[torch.Tensor, int]:
        entry = (self.index if FIXED else read_index())[number]
        pixels = torch.frombuffer(bytearray((FOLDER / entry["file"]).read_bytes()), dtype=torch.uint8) / 255
        image = ((pixels - pixels.mean()) / pixels.std()).view(1, SIDE, SIDE).flip(2)
        return torch.nn.functional.adaptive_avg_pool2d(image, SHRUNK_SIDE).flatten(), int(entry["label"])


def train() -> None:
    torch.set_num_threads(1)
    model = torch.nn.Sequential(torch.nn.Linear(SHRUNK_SIDE**2, 16), torch.nn.ReLU(), torch.nn.Linear(16, CLASSES))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    start_s = time.perf_counter()
    for images, labels in torch.utils.data.DataLoader(Images(), batch_size=32, num_workers=2):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
    print(f"the epoch took {time.perf_counter() - start_s:.3f} s")


if __name__ == "__main__":
    if not FOLDER.exists():
        make_data()
    train()
