"""Runs commands in turn, and prints how they compare."""

from __future__ import annotations

import ctypes
import os
import shutil
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Sequence

PR_SET_CHILD_SUBREAPER = 36
OUTPUT = Path("out")


@dataclass
class Outcome:
    wall_s: float
    cpu_s: float  # of the command and all that it started
    peak_mb: float  # of the largest that outlived the command
    stdout: str


def run(command: Sequence[object]) -> Outcome:
    """Each run starts without an OUTPUT folder."""
    shutil.rmtree(OUTPUT, ignore_errors=True)
    return run_beside(command)


def run_beside(command: Sequence[object]) -> Outcome:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    start_s, cpu_s = time.perf_counter(), 0.0
    with open("stdout", "w") as stdout, open("stderr", "w") as stderr:
        process = subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr)
    wall_s = peak_mb = 0.0
    while True:
        try:
            pid, status, usage = os.wait4(-1, 0)
        except ChildProcessError:
            break
        cpu_s += usage.ru_utime + usage.ru_stime
        if pid != process.pid:
            peak_mb = max(peak_mb, usage.ru_maxrss / 1000)
        else:
            wall_s, process.returncode = time.perf_counter() - start_s, status
    if process.returncode:
        raise SystemExit(f"{command} failed: {Path('stderr').read_text()}")
    return Outcome(wall_s, cpu_s, peak_mb, Path("stdout").read_text(errors="replace"))


def peak_mb(command: Sequence[object]) -> float:
    """A process inherits its parent's peak, so the command is started by a small one."""
    return run(["setsid", "--fork", *command]).peak_mb


def output_bytes() -> int:
    return sum(path.stat().st_size for path in [OUTPUT, *OUTPUT.rglob("*")] if path.is_file())


def compare(title: str, unit: str, rounds: int, contenders: dict[str, Callable[[], float]]) -> None:
    """The first is the baseline. Ratios are taken within each round, so that drift cancels."""
    results: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, measure in contenders.items():
            results[name].append(measure())
    baseline = next(iter(results.values()))
    print(f"\n{title} ({unit}; median of {rounds}, least to most, ratio to the first)")
    for name, values in results.items():
        ratio = statistics.median(value / base for value, base in zip(values, baseline))
        spread = f"{min(values):.4g} to {max(values):.4g}"
        print(f"  {name:<44}{statistics.median(values):>10.4g}  {spread:<24}{ratio:>8.3f} x", flush=True)
