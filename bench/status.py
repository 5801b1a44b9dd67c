"""How long `kymo status` takes on a generated job that hangs."""

from __future__ import annotations

import shutil
import subprocess
import sys

from commands import KYMO, ROOT
from measure import OUTPUT, compare, run_beside

GENERATE = """import pathlib, sys, timeline.snapshots
timeline.snapshots.stuck_job(128, 4096, odd=37).write(*map(pathlib.Path, sys.argv[1:]))"""


def status(rounds: int) -> None:
    shutil.rmtree(OUTPUT, ignore_errors=True)
    subprocess.run([sys.executable, "-c", GENERATE, ROOT / "build", OUTPUT.resolve()], cwd=ROOT / "tests", check=True)
    contenders = {
        "as text": lambda: run_beside([KYMO, "status", OUTPUT]).wall_s,
        "as JSON": lambda: run_beside([KYMO, "status", OUTPUT, "--format", "json"]).wall_s,
    }
    compare("kymo status of 4,096 ranks on 128 nodes", "s", rounds, contenders)
