"""Makes Python calls regions, by the interpreter's profile hook."""

from __future__ import annotations

import sys
import threading
from types import FrameType
from typing import Any, Callable, TypeVar, overload

from kymo._scopes import Function, Scope

from ._config import HIDE_CALLEES, SKIP, config
from ._runtime import native

__all__ = ["Config", "FakeProfiler", "Profiler", "config", "noprofile", "profile"]

Self = TypeVar("Self", bound="Switch")
CATEGORY = {"omnitrace.category": "python"}
Config = config


class Calls(threading.local):
    def __init__(self) -> None:
        self.open: list[str | int] = []
        self.hidden = 0
        self.earlier_hook: Any = None


calls = Calls()


def _details(frame: FrameType) -> dict[str, object]:
    code = frame.f_code
    sizes = {"argcount": code.co_argcount, "nlocals": code.co_nlocals, "stacksize": code.co_stacksize}
    return {**CATEGORY, "file": code.co_filename, "line": frame.f_lineno, "lasti": frame.f_lasti, **sizes}


def _leave() -> None:
    label = calls.open.pop()
    if label == HIDE_CALLEES:
        calls.hidden -= 1
    elif label:
        native().end(label)


def _hook(frame: FrameType, event: str, callee: Any) -> None:
    is_python = event[1] != "_"
    if not (is_python or config.trace_c):
        return
    if event not in ("call", "c_call"):
        if calls.open:
            _leave()
        return
    name = frame.f_code.co_name if is_python else callee.__name__
    label = SKIP if calls.hidden else config.treatment(name, frame, is_python)
    calls.open.append(label)
    if label == HIDE_CALLEES:
        calls.hidden += 1
    elif label:
        native().begin(label, _details(frame) if config.annotate_trace else CATEGORY)


class Switch(Scope):
    """A decorator, with or without parentheses, or for a `with`."""

    def start(self) -> None:
        raise NotImplementedError

    def stop(self) -> None:
        raise NotImplementedError

    def __enter__(self: Self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @overload
    def __call__(self: Self) -> Self: ...

    @overload
    def __call__(self, function: Function) -> Function: ...

    def __call__(self, function: Any = None) -> Any:
        with FakeProfiler():
            return self if function is None else self.wrap(function)

    def run(self: Self, command: Any) -> Self:
        members = vars(sys.modules["__main__"])
        return self.runctx(command, members, members)

    def runctx(self: Self, command: Any, globals: dict[str, Any], locals: dict[str, Any]) -> Self:
        with self:
            exec(command, globals, locals)
        return self

    def runcall(self, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        with self:
            return function(*arguments, **keywords)


class Profiler(Switch):
    """Traces the calls inside, and those of threads that start meanwhile."""

    _conditions: list[Callable[[], bool]] = []

    def __init__(self, **options: object) -> None:
        self._is_started = threading.local()

    @staticmethod
    def condition(is_wanted: Callable[[], bool]) -> None:
        Profiler._conditions[:] = [is_wanted]

    @staticmethod
    def is_enabled() -> bool:
        return all(is_wanted() for is_wanted in Profiler._conditions)

    def start(self) -> None:
        starts = vars(self._is_started).setdefault("starts", [])
        starts.append(sys.getprofile() is not _hook and self.is_enabled() and native() is not None)
        if starts[-1]:
            calls.earlier_hook = sys.getprofile()
            threading.setprofile(_hook)
            sys.setprofile(_hook)

    def stop(self) -> None:
        starts = vars(self._is_started).get("starts")
        if not (starts and starts.pop()):
            return
        sys.setprofile(calls.earlier_hook)
        threading.setprofile(calls.earlier_hook)
        while calls.open:
            _leave()


class FakeProfiler(Switch):
    """Traces none of the calls inside."""

    def __init__(self, **options: object) -> None:
        pass

    def start(self) -> None:
        calls.hidden += 1

    def stop(self) -> None:
        calls.hidden -= calls.hidden > 0


profile, noprofile = Profiler, FakeProfiler
