"""Finds the program kymo that belongs to this package."""

from __future__ import annotations

import shutil
from pathlib import Path

MISSING = "the program kymo is not on the PATH"


def find_program() -> str | None:
    beside = Path(__file__).resolve().parent / "../../../../bin/kymo"  # PREFIX/lib/kymo/python/kymo
    return str(beside.resolve()) if beside.is_file() else shutil.which("kymo")
