"""Runs that are too long or too wide to record here, made by tests/timeline on a fast clock."""

from __future__ import annotations

import shutil
import sys
from functools import partial
from pathlib import Path

from commands import KYMO, MPIRUN, ROOT, figure_of
from measure import compare, peak_mb, run

DAY_S = 24 * 3600
GENERATOR: list[object] = [
    "env",
    f"PYTHONPATH={ROOT / 'tests'}",
    sys.executable,
    "-m",
    "timeline.solver",
    ROOT / "build",
]


def time_and_memory(title: str, rounds: int, commands: dict[str, list[object]]) -> None:
    for unit, figure, times in (("s", "wall_s", min(rounds, 3)), ("MB", "peak_mb", 1)):
        compare(title, unit, times, {name: partial(figure_of, command, figure) for name, command in commands.items()})


def day(rounds: int) -> None:
    run([*GENERATOR, "day", 1, 8, DAY_S, 500])
    report: list[object] = [KYMO, "report", "day"]
    minute, hours = ["--from", 40000.3, "--to", 40060.7], ["--from", 20000.3, "--to", 60000.7]
    commands = {
        "functions, all of it": [*report, "--view", "functions"],
        "functions, eleven hours": [*report, "--view", "functions", *hours],
        "the summary, a minute": [*report, *minute],
        "the summary, eleven hours": [*report, *hours],
        "the summary, all of it": report,
    }
    time_and_memory("Reports of a day on 8 ranks", rounds, commands)
    shutil.rmtree("day")


def wide(rounds: int) -> None:
    for nodes in (100, 1000):
        run([*GENERATOR, f"wide-{nodes}", nodes, 100, 5, 100])
    commands: dict[str, list[object]] = {
        "the summary of 10,000": [KYMO, "report", "wide-100"],
        "the summary of 100,000": [KYMO, "report", "wide-1000"],
        "functions of 100,000": [KYMO, "report", "wide-1000", "--view", "functions"],
        "the same under mpirun -n 2": [*MPIRUN, 2, KYMO, "report", "wide-1000", "--view", "functions"],
    }
    time_and_memory("Reports of 50 steps on many ranks, 100 to a node", rounds, commands)


def week(rounds: int) -> None:
    print("\nWriting the epochs of 8 ranks, without detail (MB of memory, MB on disk)")
    for days in (0.7, 7):
        folder = Path(f"week-{days}")
        memory_mb = peak_mb([*GENERATOR, folder, 1, 8, round(days * DAY_S), 2000, "summary-only"])
        disk_mb = sum(path.stat().st_size for path in folder.iterdir()) / 1e6
        print(f"  {f'{days} days':<44}{memory_mb:>10.0f}{disk_mb:>10.2f}", flush=True)
    time_and_memory("A report of the week", rounds, {"the summary": [KYMO, "report", "week-7"]})
