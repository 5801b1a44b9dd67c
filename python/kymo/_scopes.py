"""Things that hold for a `with` block, or for each call of a function that they decorate."""

from __future__ import annotations

import functools
from typing import Any, Callable, Generator, TypeVar, cast, overload

from . import _agent

Function = TypeVar("Function", bound=Callable[..., Any])
Self = TypeVar("Self", bound="Scope")

GENERATOR, COROUTINE = 0x20, 0x80  # in a code object's flags


class Scope:
    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def _steps(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """Holds only while the generator runs, and not for whatever runs while it is suspended."""
        resume, value = steps.send, None
        while True:
            try:
                with self:
                    yielded = resume(value)
            except StopIteration as end:
                return end.value
            try:
                resume, value = steps.send, (yield yielded)
            except GeneratorExit:
                with self:
                    steps.close()
                raise
            except BaseException as exception:
                resume, value = cast(Any, steps.throw), cast(Any, exception)

    def wrap(self, function: Function) -> Function:
        flags = getattr(getattr(function, "__code__", None), "co_flags", 0)

        def plain(*arguments: Any, **keywords: Any) -> Any:
            with self:
                return function(*arguments, **keywords)

        def generator(*arguments: Any, **keywords: Any) -> Any:
            return (yield from self._steps(function(*arguments, **keywords)))

        async def coroutine(*arguments: Any, **keywords: Any) -> Any:
            return await _Awaitable(self._steps(function(*arguments, **keywords)))

        wrapper = coroutine if flags & COROUTINE else generator if flags & GENERATOR else plain
        return cast(Function, functools.wraps(function)(wrapper))


class _Awaitable:
    def __init__(self, steps: Generator[Any, Any, Any]) -> None:
        self._steps = steps

    def __await__(self) -> Generator[Any, Any, Any]:
        return self._steps


class Region(Scope):
    """A named stretch of time. Annotations that are not numbers, text or None show as their type."""

    def __init__(self, name: str, /, **annotations: object) -> None:
        if callable(name):
            raise TypeError('a region needs a name: @kymo.region("name")')
        self._name, self._annotations = str(name), annotations

    def __enter__(self) -> Region:
        if _agent.native:
            _agent.native.begin(self._name, self._annotations)
        return self

    def __exit__(self, *exception: object) -> None:
        if _agent.native:
            _agent.native.end(self._name)

    def __call__(self, function: Function) -> Function:
        return self.wrap(function) if _agent.native else function


class Switch(Scope):
    """May be used with or without parentheses."""

    def __init__(self, switch_name: str) -> None:
        self._switch_name = switch_name

    def __enter__(self) -> Switch:
        if _agent.native:
            getattr(_agent.native, self._switch_name)(True)
        return self

    def __exit__(self, *exception: object) -> None:
        if _agent.native:
            getattr(_agent.native, self._switch_name)(False)

    @overload
    def __call__(self) -> Switch: ...

    @overload
    def __call__(self, function: Function) -> Function: ...

    def __call__(self, function: Function | None = None) -> Function | Switch:
        return self if function is None else self.wrap(function) if _agent.native else function
