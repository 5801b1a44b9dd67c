"""Marks regions, counters and progress for kymo, and chooses which Python calls it traces.

All of this does nothing, at next to no cost, when the program does not run under kymo.
"""

from __future__ import annotations

from typing import Any

from . import _agent
from ._scopes import Region, Switch

__all__ = [
    "counter",
    "instant",
    "latency_begin",
    "latency_end",
    "noprofile",
    "present",
    "profile",
    "progress",
    "region",
    "start",
    "stop",
]

profile = Switch("want")
"""As a decorator or in a `with`: traces the Python calls inside, even without --python."""

noprofile = Switch("hide")
"""Likewise: traces none of them."""

region = Region


def present() -> bool:
    """Whether kymo is in this process."""
    return _agent.native is not None


def instant(name: str, /, **annotations: object) -> None:
    if _agent.native:
        _agent.native.instant(str(name), annotations)


def counter(name: str, value: float) -> None:
    number = float(value)
    if _agent.native:
        _agent.native.counter(str(name), number)


def progress(name: str = "progress") -> None:
    """Marks one finished unit of useful work, such as a batch."""
    if _agent.native:
        _agent.native.progress(str(name))


def latency_begin(name: str) -> None:
    """For kymo causal: a request arrives. Another thread or process may end it."""
    if _agent.native:
        _agent.native.latency_begin(str(name))


def latency_end(name: str) -> None:
    if _agent.native:
        _agent.native.latency_end(str(name))


def start() -> None:
    """Records the process again, after stop() or --start-stopped."""
    if _agent.native:
        _agent.native.record(True)


def stop() -> None:
    if _agent.native:
        _agent.native.record(False)


def load_ipython_extension(shell: Any) -> None:
    """For `%load_ext kymo`, which adds the cell magic `%%kymo`."""
    from ._notebook import Extension

    Extension(shell).load()


def unload_ipython_extension(shell: Any) -> None:
    shell.kymo.unload()
