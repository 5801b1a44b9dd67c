"""`python -m kymo [OPTIONS] SCRIPT...` is `kymo python`, with this interpreter."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path


def main() -> None:
    beside = Path(__file__).resolve().parent / "../../../../bin/kymo"  # PREFIX/lib/kymo/python/kymo
    program = str(beside.resolve()) if beside.is_file() else shutil.which("kymo")
    if not program:
        sys.exit("kymo: the program kymo is not on the PATH")
    os.execv(program, [program, "python", f"--python-executable={sys.executable}", *sys.argv[1:]])


main()
