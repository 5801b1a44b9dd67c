"""Finds the program kymo that belongs to this package."""

from __future__ import annotations

import os

MISSING = "the program kymo is not on the PATH"


def find_prefix() -> str | None:
    """The installed tree. pip puts it into its environment, or with --target beside the packages."""
    packages = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
    places = ["../../.."] if packages.endswith("/lib/kymo/python") else ["opt/kymo", "../../../opt/kymo"]
    trees = (os.path.realpath(f"{packages}/{place}") for place in places)
    return next((tree for tree in trees if os.path.isfile(f"{tree}/lib/kymo/libkymo.so")), None)


def find_program() -> str | None:
    import shutil  # only here, since profiled programs import this module

    prefix = find_prefix()
    return f"{prefix}/bin/kymo" if prefix else shutil.which("kymo")
