"""Trains a model, and prints the median time of a step in milliseconds."""

from __future__ import annotations

import statistics
import sys
import time

import torch
from torch import nn

SECONDS = 2


def model_and_batch(name: str) -> tuple[nn.Module, torch.Tensor]:
    if name == "transformer":
        return nn.TransformerEncoder(nn.TransformerEncoderLayer(128, 4, 512), 4), torch.ones(8, 2, 128)
    if name == "convolutions":
        layers = [layer for _ in range(4) for layer in (nn.Conv2d(16, 16, 3), nn.BatchNorm2d(16), nn.ReLU())]
        return nn.Sequential(*layers), torch.ones(8, 16, 32, 32)
    # All of its time is in Python and the dispatcher, so it shows the most that a layer can cost.
    return nn.Sequential(*(layer for _ in range(16) for layer in (nn.Linear(16, 16), nn.Tanh()))), torch.ones(4, 16)


def main() -> None:
    torch.set_num_threads(1)
    model, batch = model_and_batch(sys.argv[1])
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
    group_ms = []
    end_s = time.perf_counter() + SECONDS
    # Steps are timed in groups of 50 ms, so that each has its share of the samples.
    while (start_s := time.perf_counter()) < end_s:
        steps = 0
        while time.perf_counter() < start_s + 0.05:
            optimizer.zero_grad()
            model(batch).sum().backward()
            optimizer.step()
            steps += 1
        group_ms.append(1000 * (time.perf_counter() - start_s) / steps)
    print(statistics.median(group_ms))


main()
