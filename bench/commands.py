"""The command lines and readings that benchmarks share."""

from __future__ import annotations

import json
import re
import shutil
import subprocess
from pathlib import Path
from typing import Sequence

from measure import OUTPUT, peak_mb, run, run_beside

ROOT = Path(__file__).resolve().parents[1]
KYMO = ROOT / "build/bin/kymo"
DEFAULTS = [KYMO, "run", "-o", OUTPUT]
RECORD = [*DEFAULTS, "-q", "--export", "none"]
TRACE = [*RECORD, "--overhead", "off", "-R", "^traced$", "--"]
UFTRACE = ["uftrace", "record", "-d", OUTPUT]
PERF = ["perf", "record", "-q", "-F", "250", "--call-graph", "dwarf", "-o", OUTPUT, "--"]
SQLITE = ["sqlite3", ":memory:", (ROOT / "tests/programs/workload.sql").read_text().replace("300000", "2000000")]
MPIRUN = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-n"]
CALLS = 10_000_000


def build_calls() -> None:
    subprocess.run(["cc", "-O2", f"-I{ROOT}/include", "-o", "calls", ROOT / "bench/calls.c"], check=True)


def lammps_melt() -> list[object]:
    melt = Path("/usr/share/lammps/examples/melt/in.melt").read_text()
    Path("in.melt").write_text(re.sub(r"(?m)^run.*", "run 4000", melt))
    return [*MPIRUN, 2, "lmp", "-in", "in.melt", "-log", "none"]


def health(name: str) -> float:
    rows = json.loads(run_beside([KYMO, "report", OUTPUT, "--view", "health", "--format", "json"]).stdout)
    return float(next(row["value"] for row in rows if row["name"] == name))


def printed_number(command: Sequence[object]) -> float:
    return float(run(command).stdout)


def figure_of(command: Sequence[object], name: str) -> float:
    return peak_mb(command) if name == "peak_mb" else float(getattr(run(command), name))


def run_perf(command: list[str]) -> float:
    shutil.rmtree(OUTPUT, ignore_errors=True)
    wall_s = run([*PERF, *command]).wall_s
    OUTPUT.rename("perf.data")
    return wall_s
