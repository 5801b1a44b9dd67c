"""Marks regions, counters and progress for kymo, and chooses which Python calls it traces.

All of this does nothing, at next to no cost, when the program does not run under kymo.
"""

from __future__ import annotations

from ._agent import native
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

profile = Switch(native.want if native else None)
"""As a decorator or in a `with`: traces the Python calls inside, even without --python."""

noprofile = Switch(native.hide if native else None)
"""Likewise: traces none of them."""

region = Region


def present() -> bool:
    """Whether kymo is in this process."""
    return native is not None


def instant(name: str, /, **annotations: object) -> None:
    if native:
        native.instant(str(name), annotations)


def counter(name: str, value: float) -> None:
    number = float(value)
    if native:
        native.counter(str(name), number)


def progress(name: str = "progress") -> None:
    """Marks one finished unit of useful work, such as a batch."""
    if native:
        native.progress(str(name))


def latency_begin(name: str) -> None:
    """For kymo causal: a request arrives. Another thread or process may end it."""
    if native:
        native.latency_begin(str(name))


def latency_end(name: str) -> None:
    if native:
        native.latency_end(str(name))


def start() -> None:
    """Records the process again, after stop() or --start-stopped."""
    if native:
        native.record(True)


def stop() -> None:
    if native:
        native.record(False)
