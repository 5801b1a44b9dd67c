"""Which Python calls are regions, and what those are called."""

from __future__ import annotations

import os
import re
from types import CodeType, FrameType
from typing import Any

OWN_FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
OWN_PACKAGES = tuple(os.path.join(OWN_FOLDER, name, "") for name in ("omnitrace", "rocprofsys", "kymo"))
SKIPPED_NAME = re.compile(r"^<.*>$")
SKIPPED_FILE = re.compile(r"^<.*>$|(encoder|decoder|threading)\.py$")

# Instead of a label.
SKIP, HIDE_CALLEES = 0, 1


def _any(patterns: list[str], text: str) -> bool:
    return any(re.search(pattern, text) for pattern in patterns)


class Settings:
    """Assigning to a list adds to it."""

    include_args = include_filename = include_line = include_internal = False
    full_filepath = trace_c = annotate_trace = False
    verbosity = 0
    include_functions: list[str] = []
    exclude_functions: list[str] = []
    restrict_functions: list[str] = []
    include_modules: list[str] = []
    exclude_modules: list[str] = []
    restrict_modules: list[str] = []
    known: dict[tuple[str, str, int], str | int] = {}

    def __setattr__(self, name: str, value: Any) -> None:
        before = getattr(self, name)
        if isinstance(before, list):
            patterns = [value] if isinstance(value, str) else list(value)
            value = list(dict.fromkeys([*before, *(re.compile(pattern).pattern for pattern in patterns)]))
        super().__setattr__(name, value)
        self.known.clear()

    def _is_traced(self, name: str, file: str) -> bool | None:
        """None hides what it calls too."""
        if file.startswith(OWN_PACKAGES) and not self.include_internal:
            return False
        if self.restrict_functions:
            return _any(self.restrict_functions, name)
        if _any(self.include_functions, name):
            return True
        if _any(self.exclude_functions, name):
            return None
        if SKIPPED_NAME.search(name):
            return False
        if self.restrict_modules:
            return _any(self.restrict_modules, file)
        return _any(self.include_modules, file) or not (_any(self.exclude_modules, file) or SKIPPED_FILE.search(file))

    def _label(self, name: str, file: str, line: int) -> str:
        place = f":{line}" if self.include_line else ""
        if self.include_filename:
            return f"[{name}][{file if self.full_filepath else os.path.basename(file)}{place}]"
        return name + place

    def treatment(self, name: str, frame: FrameType, is_python: bool) -> str | int:
        code = frame.f_code
        key = (name, code.co_filename, frame.f_lineno if self.include_line else 0)
        found = self.known.get(key)
        if found is None:
            is_traced = self._is_traced(name, code.co_filename)
            found = self.known[key] = self._label(*key) if is_traced else HIDE_CALLEES if is_traced is None else SKIP
        if self.include_args and is_python and isinstance(found, str):
            return self._label(f"{name}({_arguments(code, frame)})", *key[1:])
        return found


def _arguments(code: CodeType, frame: FrameType) -> str:
    values = frame.f_locals
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return ", ".join(f"{name}={_shown(values[name])}" for name in names if name in values)


def _shown(value: object) -> str:
    # Any other repr is the program's code, which may fail or have effects.
    plain = value is None or type(value) in (bool, float, str, bytes) or (type(value) is int and abs(value) < 10**100)
    return repr(value) if plain else type(value).__name__


config = Settings()
