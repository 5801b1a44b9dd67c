"""How long the answers take, and how that grows with a run."""

from __future__ import annotations

import shutil
import subprocess
import time
from functools import partial
from pathlib import Path

from commands import CALLS, DEFAULTS, KYMO, RECORD, ROOT, SQLITE, TRACE, UFTRACE, build_calls, figure_of, lammps_melt
from measure import OUTPUT, compare, run

REPORT = [KYMO, "report", "--view", "functions"]
EXPORT = [KYMO, "export", "--format", "perfetto", "-o", "/dev/null"]


def recorded(name: str, command: list[object]) -> Path:
    run(command)
    return OUTPUT.rename(name)


def reports(rounds: int) -> None:
    build_calls()
    call = ["./calls", "call", CALLS]
    ours = recorded("ours", [*TRACE, *call])
    theirs = recorded("theirs", [*UFTRACE, "-P", "traced", "--no-libcall", *call])
    races: dict[str, dict[str, list[object]]] = {
        "A table of functions": {"kymo report": [*REPORT, ours], "uftrace report": ["uftrace", "report", "-d", theirs]},
        "A timeline": {
            "kymo export --format perfetto": [*EXPORT, ours],
            "uftrace dump --chrome": ["sh", "-c", f"uftrace dump --chrome -d {theirs} >/dev/null"],
        },
    }
    for title, commands in races.items():
        contenders = {name: partial(figure_of, command, "wall_s") for name, command in commands.items()}
        compare(f"{title}, from {CALLS:,} calls", "s", min(rounds, 3), dict(contenders))


def scaling(rounds: int) -> None:
    build_calls()
    recordings: dict[int, list[object]] = {count: [*TRACE, "./calls", "call", count] for count in (CALLS, 10 * CALLS)}
    runs = {count: recorded(f"calls-{count}", command) for count, command in recordings.items()}
    jobs: dict[str, dict[int, list[object]]] = {
        "Recording": recordings,
        "A report": {count: [*REPORT, folder] for count, folder in runs.items()},
        "A Perfetto export": {count: [*EXPORT, folder] for count, folder in runs.items()},
    }
    for title, commands in jobs.items():
        for unit, figure, times in (("s of CPU", "cpu_s", min(rounds, 3)), ("MB", "peak_mb", 1)):
            sizes = {f"{count:,} calls": partial(figure_of, command, figure) for count, command in commands.items()}
            compare(title, unit, times, dict(sizes))


def web(rounds: int) -> None:
    sources = sorted((ROOT / "src/analysis").rglob("*.c"))
    compiler = ["cc", "-O2", "-D_GNU_SOURCE", f"-I{ROOT}/src", "-c", *sources]
    folder = recorded("compiler", [*RECORD, "-f", 4000, "--", *compiler])
    commands: dict[str, list[object]] = {
        "the summary": [KYMO, "report", folder],
        "the web report": [KYMO, "export", folder, "--format", "html", "-o", "/dev/null"],
    }
    for unit, figure, times in (("MB", "peak_mb", 1), ("s", "wall_s", min(rounds, 3))):
        contenders = {name: partial(figure_of, command, figure) for name, command in commands.items()}
        compare("Reading a compiler's run, in which most stacks are new", unit, times, dict(contenders))


def finish(rounds: int) -> None:
    minute = 'while [ $SECONDS -lt 60 ]; do "$@" >/dev/null; done; echo ended >&2'
    print("\nFrom the end of a one-minute run (s; one run, to the summary and to the end of the exports)")
    programs: dict[str, list[object]] = {"sqlite3": [*SQLITE], "LAMMPS on two ranks": lammps_melt()}
    for name, command in programs.items():
        shutil.rmtree(OUTPUT, ignore_errors=True)
        words = [str(word) for word in (*DEFAULTS, "--", "bash", "-c", minute, "bash", *command)]
        with subprocess.Popen(words, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
            seen_s = {line[:5]: time.perf_counter() for line in process.stderr or []}
        end_s = time.perf_counter()
        print(f"  {name:<44}{seen_s['more:'] - seen_s['ended']:>10.2f}{end_s - seen_s['ended']:>10.2f}", flush=True)
