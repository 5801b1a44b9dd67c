"""Makes small objects as fast as Python can: some are kept, and most are freed at once."""

from __future__ import annotations

history: list[list[dict[str, float]]] = []


def log_metrics(step: int) -> None:
    history.append([{"step": step, "value": i * 1.5} for i in range(1500)])


def format_lines(step: int) -> int:
    return len(" ".join(f"{step}:{i}" for i in range(10_000)).split())


for number in range(500):
    log_metrics(number)
    format_lines(number)
