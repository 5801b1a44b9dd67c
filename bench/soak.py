"""Peak memory of programs that never do the same thing twice, and what sleeping processes cost."""

from __future__ import annotations

import re
import shutil
import subprocess
import time

from commands import DEFAULTS, RECORD, ROOT, health
from measure import OUTPUT, run

DATA_LIMIT_MB = 1000
TRACED = ["--instrument", "--overhead", "off", "--function-include", "."]
KINDS: dict[str, tuple[int, list[str]]] = {
    "stats": (1_000_000, []),
    "reads": (100_000, []),
    "deep_stacks": (300, ["--stack-depth", "5000"]),
    "call_paths": (30_000, TRACED),
    "heap_sites": (100_000, ["--heap"]),
    "regions": (1_000_000, []),
    "semaphores": (1_000_000, []),
    "threads": (50_000, []),
    "processes": (25_000, []),
}
SLEEPERS, SHORT_S, LONG_S = 1000, 5, 35


def build_growing() -> None:
    source = ROOT / "tests/programs/growing.c"
    subprocess.run(["cc", "-O2", "-g", "-pthread", f"-I{ROOT}/include", "-o", "growing", source], check=True)


def soak(_rounds: int) -> None:
    build_growing()
    print("\nPeak memory with summary and exports (MB in the program; in the largest process, which is kymo)")
    for kind, (size, flags) in KINDS.items():
        for count in (size, 10 * size):
            outcome = run(["./growing", "under", DATA_LIMIT_MB, *DEFAULTS, *flags, "--", "./growing", kind, count])
            program, largest = (int(number) / 1e6 for number in re.findall(r"_bytes (\d+)", outcome.stdout))
            print(f"  {kind:<14}{count:>12,}{program:>8.0f}{largest:>8.0f}", flush=True)


def recorder_cpu_s(sleep_s: int) -> float:
    shutil.rmtree(OUTPUT, ignore_errors=True)
    command = list(map(str, [*RECORD, "--", "./growing", "sleepers", SLEEPERS]))
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout
        process.stdout.readline()
        time.sleep(sleep_s)
        process.communicate()
    return health("recorder_cpu_ns") / 1e9


def sleepers(_rounds: int) -> None:
    """The difference of two runs leaves out the processes' starts and ends."""
    build_growing()
    share = (recorder_cpu_s(LONG_S) - recorder_cpu_s(SHORT_S)) / (LONG_S - SHORT_S)
    print(f"\nThe recorder of {SLEEPERS} sleeping processes takes {100 * share:.1f}% of a core")
