"""Scores a stream of batches. Unless --fixed is given, the log keeps each whole batch and not only its score."""

from __future__ import annotations

import random
import sys

FIXED = "--fixed" in sys.argv
BATCHES, BATCH_SIZE = 400, 20_000


def load_batch() -> list[float]:
    return [random.random() for _ in range(BATCH_SIZE)]


def evaluate() -> None:
    log: list[tuple[float, list[float]]] = []
    for _ in range(BATCHES):
        batch = load_batch()
        score = sum(sorted(batch)[-10:])
        log.append((score, [] if FIXED else batch))
    print(f"the best score is {max(score for score, _ in log):.2f}")


if __name__ == "__main__":
    evaluate()
