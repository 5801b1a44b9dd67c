"""What kymo adds to starting a thread or a process, and to a flood of tiny system calls."""

from __future__ import annotations

import subprocess
from typing import Sequence

from commands import DEFAULTS, RECORD, ROOT, SQLITE, health, printed_number
from measure import compare, run

STARTS = {"thread": 10_000, "fork": 2_000, "exec": 1_000}


def creation(rounds: int) -> None:
    subprocess.run(["cc", "-O2", "-pthread", "-o", "creation", ROOT / "bench/creation.c"], check=True)
    for kind, count in STARTS.items():
        compare_start(kind, ["./creation", kind, count], rounds)


def compare_start(kind: str, command: Sequence[object], rounds: int) -> None:
    contenders = {"alone": lambda: printed_number(command), "kymo": lambda: printed_number([*RECORD, "--", *command])}
    compare(f"one {kind}, from its start to its end", "us", rounds, contenders)


def compare_with_estimate(title: str, flags: Sequence[str], command: Sequence[object], rounds: int) -> None:
    alone_s = 0.0

    def alone() -> float:
        nonlocal alone_s
        alone_s = run(command).cpu_s
        return alone_s

    contenders = {
        "alone": alone,
        "kymo, with summary and exports": lambda: run([*DEFAULTS, *flags, "--", *command]).cpu_s,
        "as overhead_pct has it": lambda: alone_s * (1 + health("overhead_pct") / 100),
    }
    compare(title, "s of CPU", rounds, contenders)


def overhead(rounds: int) -> None:
    copy = ["dd", "if=/dev/zero", "of=zeros", "bs=128", "count=3000000", "status=none"]
    traced = ["--instrument", "-MI", "libsqlite3"]
    short = [word.replace("2000000", "500000") for word in SQLITE]
    compare_with_estimate("dd in blocks of 128 bytes", [], copy, rounds)
    compare_with_estimate("sqlite3", [], SQLITE, rounds)
    compare_with_estimate("sqlite3 with all of libsqlite3 traced", traced, SQLITE, rounds)
    compare_with_estimate("the same with a quarter of the rows", traced, short, rounds)
