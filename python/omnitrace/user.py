"""Regions, and the switches for tracing."""

from __future__ import annotations

from typing import TypeVar

from kymo._scopes import Function, Scope

from ._runtime import native

Self = TypeVar("Self", bound="Region")


def push_region(label: str) -> None:
    if native():
        native().begin(str(label), {})


def pop_region(label: str) -> None:
    if native():
        native().end(str(label))


def _switch(name: str) -> None:
    if native():
        native().instant(f"omnitrace.{name}", {})


def start_trace() -> None:
    _switch("start_trace")


def stop_trace() -> None:
    _switch("stop_trace")


def start_thread_trace() -> None:
    _switch("start_thread_trace")


def stop_thread_trace() -> None:
    _switch("stop_thread_trace")


class Region(Scope):
    """A decorator, or for a `with`."""

    def __init__(self, label: str) -> None:
        self._label = label

    def start(self) -> None:
        push_region(self._label)

    def stop(self) -> None:
        pop_region(self._label)

    def __enter__(self: Self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def __call__(self, function: Function) -> Function:
        return self.wrap(function)


region = Region
