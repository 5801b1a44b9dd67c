"""Reads, joins and writes coverage.json."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Iterable

from ._runtime import State


@dataclass
class Details:
    count: int = 0
    line: int = 0
    address: int = 0
    module: str = ""
    function: str = ""
    source: str = ""


@dataclass
class Places:
    addresses: set[int] = field(default_factory=set)
    modules: set[str] = field(default_factory=set)
    functions: set[str] = field(default_factory=set)


@dataclass
class Summary:
    count: int
    size: int
    covered: Places
    possible: Places

    def get_code_coverage(self) -> float:
        return self.count / max(self.size, 1)

    def get_module_coverage(self) -> float:
        return len(self.covered.modules) / max(len(self.possible.modules), 1)

    def get_function_coverage(self) -> float:
        return len(self.covered.functions) / max(len(self.possible.functions), 1)

    def get_uncovered_modules(self) -> set[str]:
        return self.possible.modules - self.covered.modules

    def get_uncovered_functions(self) -> set[str]:
        return self.possible.functions - self.covered.functions


def _places(details: list[Details]) -> Places:
    return Places({one.address for one in details}, {one.module for one in details}, {one.function for one in details})


def get_summary(details: Iterable[Details]) -> Summary:
    possible = list(details)
    covered = [one for one in possible if one.count]
    return Summary(len(covered), len(possible), _places(covered), _places(possible))


def get_top(details: Iterable[Details], n: int = 10) -> list[Details]:
    return sorted(details, key=lambda one: -one.count)[:n]


def get_bottom(details: Iterable[Details], n: int = 10) -> list[Details]:
    return sorted(details, key=lambda one: one.count)[:n]


def concat(first: Iterable[Details], second: Iterable[Details]) -> list[Details]:
    joined: dict[tuple[str, int], Details] = {}
    for one in (*first, *second):
        joined.setdefault((one.module, one.address), replace(one, count=0)).count += one.count
    return get_top(joined.values(), len(joined))


def load(path: str) -> tuple[Summary, list[Details]]:
    with open(path, encoding="utf-8") as file:
        (root,) = json.load(file).values()
    details = [Details(*(one[name] for name in asdict(Details()))) for one in root["coverage"]["details"]]
    return get_summary(details), details


def save(summary: Summary, details: Iterable[Details], filename: str = "coverage.json") -> None:
    shares = {
        "total": summary.get_code_coverage(),
        "addresses": summary.get_code_coverage(),
        "modules": summary.get_module_coverage(),
        "functions": summary.get_function_coverage(),
    }
    coverage: dict[str, Any] = {
        "summary": {**asdict(summary), "coverage": shares},
        "details": list(map(asdict, details)),
    }
    os.makedirs(os.path.dirname(filename) or ".", exist_ok=True)
    with open(filename, "w", encoding="utf-8") as file:
        json.dump({State.product.package: {"coverage": coverage}}, file, default=sorted, indent=1)
