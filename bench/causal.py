"""How close causal predictions come to what the change really gains."""

from __future__ import annotations

import collections
import functools
import json
import statistics
import subprocess
from pathlib import Path

from commands import KYMO, ROOT, printed_number
from measure import OUTPUT, run, run_beside

SOURCE = ROOT / "tests/programs/bottlenecks.c"
SECONDS = 45
SHAPES = {
    "barrier": ("longer", "shorter"),
    "queue": ("longer", "shorter"),
    "lock": ("inside", "outside"),
    "sleep": ("nap", "shorter"),
}
WAYS: dict[str, list[str]] = {
    "functions, perf": [],
    "lines, timers": ["--causal-mode=line", "--sampling-trigger=timer"],
    "lines, perf": ["--causal-mode=line"],
    "functions, timers": ["--sampling-trigger=timer"],
}


@functools.lru_cache(maxsize=None)
def truth_pct(shape: str, function: str, speedup_pct: int) -> float:
    def ratio() -> float:
        changed_ns = printed_number(["./marked", shape, 0.3, function, speedup_pct])
        return changed_ns / printed_number(["./marked", shape, 0.3])

    return 100 * (1 - statistics.median(ratio() for _ in range(7)))


def function_at(location: str) -> str:
    """A function's work is on a line that ends with its name."""
    file, _, line = location.rpartition(":")
    if not file.endswith(SOURCE.name):
        return location
    return SOURCE.read_text().splitlines()[int(line) - 1].rpartition("// ")[2]


def report(shape: str, way: str, rows: list[tuple[str, int, float]], held: str) -> None:
    errors = [abs(gain - truth_pct(shape, function, speedup)) for function, speedup, gain in rows]
    error = f"{statistics.mean(errors):.1f}" if errors else "none"
    missed = sorted(set(SHAPES[shape]) - {row[0] for row in rows})
    print(f"  {shape:<9}{way:<20}{len(rows):>6}{error:>12}{held:>20}  {' '.join(missed)}", flush=True)


def by_kymo(shape: str, way: str) -> None:
    run([KYMO, "causal", "-o", OUTPUT, *WAYS[way], "--", "./marked", shape, SECONDS])
    found = json.loads(run_beside([KYMO, "report", OUTPUT, "--view", "causal", "--format", "json"]).stdout)
    named = [(function_at(row["location"]), int(row["speedup_pct"]), row) for row in found]
    named = [entry for entry in named if entry[0] in SHAPES[shape]]
    held = sum(row["low_pct"] <= truth_pct(shape, name, speedup) <= row["high_pct"] for name, speedup, row in named)
    report(
        shape, way, [(name, speedup, row["predicted_pct"]) for name, speedup, row in named], f"{held} of {len(named)}"
    )


def by_coz(shape: str) -> None:
    Path("profile.coz").unlink(missing_ok=True)
    run(["coz", "run", "---", "./with-coz", shape, SECONDS])
    sums: dict[tuple[str, int], list[float]] = collections.defaultdict(lambda: [0.0, 0.0])
    for line in Path("profile.coz").read_text().splitlines():
        kind, *pairs = line.split("\t")
        fields = dict(pair.split("=", 1) for pair in pairs)
        if kind == "experiment":
            current = sums[function_at(fields["selected"]), round(100 * float(fields["speedup"]))]
            current[0] += float(fields["duration"])
        elif kind == "throughput-point":
            current[1] += float(fields["delta"])
    periods = {key: duration / visits for key, (duration, visits) in sums.items() if visits}
    rows = [
        (name, speedup, 100 * (1 - period / periods[name, 0]))
        for (name, speedup), period in periods.items()
        if speedup and name in SHAPES[shape] and (name, 0) in periods
    ]
    report(shape, "Coz", rows, "")


def causal(_rounds: int) -> None:
    # A closer race than the tests', so that the gain stops growing within the range of speed-ups.
    compiler = ["cc", "-O2", "-pthread", "-DREAL_WORK", f"-I{ROOT}/include", str(SOURCE)]
    subprocess.run([*compiler, "-g", "-o", "marked"], check=True)
    subprocess.run([*compiler, "-gdwarf-3", "-DWITH_COZ", "-o", "with-coz", "-ldl"], check=True)
    print(f"\nCausal predictions after {SECONDS} s, against making the change (error in points)")
    print(f"  {'shape':<9}{'way':<20}{'points':>6}{'mean error':>12}{'intervals that hold':>20}  missed")
    for shape in SHAPES:
        for way in list(WAYS)[: 4 if shape == "barrier" else 2]:
            by_kymo(shape, way)
        by_coz(shape)
