"""What kymo costs a training step of PyTorch."""

from __future__ import annotations

from functools import partial
from typing import Callable

from commands import DEFAULTS, ROOT, printed_number
from measure import compare


def pytorch(rounds: int) -> None:
    for model in ("transformer", "convolutions", "tiny layers"):
        command = ["/usr/bin/python3", ROOT / "bench/torch_steps.py", model]
        contenders: dict[str, Callable[[], float]] = {
            "alone": partial(printed_number, command),
            "kymo": partial(printed_number, [*DEFAULTS, "--", *command]),
            "kymo --torch=false": partial(printed_number, [*DEFAULTS, "--torch=false", "--", *command]),
        }
        compare(f"A training step of PyTorch: {model}", "ms", rounds, contenders)
