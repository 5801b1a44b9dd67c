"""`python -m kymo [OPTIONS] SCRIPT...` is `kymo python`, with this interpreter."""

from __future__ import annotations

import os
import sys

from ._program import MISSING, find_program


def main() -> None:
    program = find_program()
    if not program:
        sys.exit(f"kymo: {MISSING}")
    os.execv(program, [program, "python", f"--python-executable={sys.executable}", *sys.argv[1:]])


main()
