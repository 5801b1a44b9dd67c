"""The timeline of kymo view in Chromium, on generated runs: a billion events in a week, and thousands of ranks."""

from __future__ import annotations

import os
import subprocess

from commands import ROOT


def timeline(rounds: int) -> None:
    """It needs the tests' generator and browser, and so is a module beside them, run by their Python."""
    command = ["/usr/bin/python3", "-m", "timeline.viewing", str(ROOT / "build"), "viewed", str(rounds)]
    subprocess.run(command, env={**os.environ, "PYTHONPATH": str(ROOT / "tests")}, check=True)
