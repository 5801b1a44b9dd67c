"""What --heap costs a Python program, while it runs and at its exit."""

from __future__ import annotations

from functools import partial
from typing import Callable

from commands import DEFAULTS, RECORD, ROOT, figure_of
from measure import compare


def heap(rounds: int) -> None:
    programs: dict[str, list[object]] = {
        "import torch": ["/usr/bin/python3", "-c", "import torch"],
        "A script that only makes small objects": ["/usr/bin/python3", ROOT / "bench/python_objects.py"],
    }
    for title, command in programs.items():
        commands = {
            "alone": command,
            "kymo, with summary and export": [*DEFAULTS, "--", *command],
            "kymo --heap, recording": [*RECORD, "--heap", "--", *command],
            "kymo --heap, with summary and export": [*DEFAULTS, "--heap", "--", *command],
        }
        contenders: dict[str, Callable[[], float]] = {
            name: partial(figure_of, words, "wall_s") for name, words in commands.items()
        }
        compare(title, "s", rounds, contenders)
