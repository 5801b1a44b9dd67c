"""Brings kymo's agent into this process, unless it is there."""

from __future__ import annotations

import ctypes
import os
import sys
from typing import Any, NamedTuple, Sequence

from kymo._agent import load
from kymo._program import find_prefix


class Product(NamedTuple):
    command: str
    package: str


class State:
    product = Product("omnitrace", "omnitrace")
    native: Any = None
    has_begun = has_ended = False


def variable(name: str) -> str:
    return f"{State.product.package.upper()}_{name}"


def _start_recorder(command: Sequence[str]) -> None:
    # The recorder reads these as it starts. The program's own environment stays as it is.
    wanted = {variable("COMMAND_LINE"): "\t".join(command), variable("ROOT_REGION"): "false"}
    added = {name: value for name, value in wanted.items() if name not in os.environ}
    prefix, library = find_prefix(), f"lib{State.product.command}-dl.so"
    os.environ.update(added)
    try:
        ctypes.CDLL(f"{prefix}/lib/{library}" if prefix else library, os.RTLD_GLOBAL)
    except OSError as error:
        print(f"[{State.product.command}] warning: nothing is recorded: {error}", file=sys.stderr)
    finally:
        for name in added:
            del os.environ[name]


def initialize(command: str | Sequence[str] | None = None) -> None:
    """The command's first word names the output folder."""
    if State.has_begun:
        return
    State.has_begun = True
    if os.environ.get(variable("ENABLED"), "on").lower() in ("0", "off", "false", "no", "n", "f"):
        return
    if not load():
        _start_recorder([command] if isinstance(command, str) else command or sys.argv)
    State.native = load()


def native() -> Any:
    """None if nothing is recorded."""
    if not State.has_begun:
        initialize()
    return State.native


def finalize() -> None:
    """Ends the recording. Its files are written when the process ends."""
    if State.native:
        State.native.record(False)
    State.has_ended = True


def is_initialized() -> bool:
    return State.has_begun


def is_finalized() -> bool:
    return State.has_ended
