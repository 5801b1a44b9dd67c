"""The rules of docs/architecture.md that a compiler does not enforce, and the unit tests."""

import re
from collections import Counter

import pytest
from harness import ROOT, execute, lacking

SOURCE = ROOT / "src"
MOST_MODULES_IN_FOLDER, MOST_MODULES_IN_CIRCLE = 20, 4
INSIDE = ["sources", "agent", "unwind", "wire", "bare"]
COMMON = ["settings", "base", "bare"]
SHARED = [
    ["server", "export", "analysis", "capture", *COMMON],
    ["launch", "export", "analysis", "capture", *COMMON],
    ["launch", "recorder", "binary", "capture", *COMMON],
    ["launch", "recorder", "binary", "unwind", "wire", "bare"],
]
CHAINS = [INSIDE, *(["main.c", commands, *chain] for commands in ("cli", "omnitrace") for chain in SHARED)]


def test_includes_point_one_way():
    allowed = {(upper, lower) for chain in CHAINS for place, upper in enumerate(chain) for lower in chain[place:]}
    used = {
        (path.relative_to(ROOT / "src").parts[0], folder, path.name)
        for path in (ROOT / "src").rglob("*.[chS]")
        for header, folder in re.findall(r'^#include "((\w+)/.*)"', path.read_text(), re.M)
        if (SOURCE / header).exists()  # not a public one
        if folder != "arch" and "arch" not in path.relative_to(ROOT).parts  # see test_arch.py
    }
    assert len(used) > 100
    assert [use for use in used if use[:2] not in allowed] == []


def modules():
    """Each .c, .h and .S of one name under src/, with the others that they include."""
    found = {}
    for path in SOURCE.rglob("*.[chS]"):
        included = re.findall(r'^#include "(.*)\.h"', path.read_text(), re.M)
        found.setdefault(str(path.relative_to(SOURCE).with_suffix("")), set()).update(included)
    return {name: (included & found.keys()) - {name} for name, included in found.items()}


def reachable(graph, start):
    seen, waiting = {start}, [start]
    while waiting:
        new = graph[waiting.pop()] - seen
        seen |= new
        waiting += new
    return seen


def circles(graph):
    reach = {name: reachable(graph, name) for name in graph}
    return {frozenset(other for other in reach[name] if name in reach[other]) for name in graph}


def test_folders_are_small():
    sizes = Counter(name.rpartition("/")[0] for name in modules())
    assert len(sizes) > 20
    assert {folder: size for folder, size in sizes.items() if size > MOST_MODULES_IN_FOLDER} == {}


def test_include_circles_are_small():
    assert circles({"a": {"b"}, "b": {"c"}, "c": {"a", "d"}, "d": set()}) == {frozenset("abc"), frozenset("d")}
    assert [sorted(circle) for circle in circles(modules()) if len(circle) > MOST_MODULES_IN_CIRCLE] == []


def test_agent_imports_and_exports(build_folder):
    agent = build_folder / "lib" / "kymo" / "libkymo.so"
    symbols = [line.split()[-2:] for line in execute(["nm", "--dynamic", agent]).stdout.splitlines()]
    imports = {name.split("@")[0] for kind, name in symbols if kind in "Uw"}
    exports = {name for kind, name in symbols if kind not in "Uw"}
    assert imports == {"__errno_location", "__libc_stack_end", "_r_debug", "getauxval", "gnu_get_libc_version"}
    assert exports
    assert all(name.startswith("kymo_") for name in exports)
    needed = re.findall(r"NEEDED.*\[(.*)\]", execute(["readelf", "--dynamic", agent]).stdout)
    assert set(needed) <= {"libc.so.6", "ld-linux-x86-64.so.2"}


def test_agent_uses_no_vector_register(build_folder):
    code = execute(["objdump", "--disassemble", build_folder / "lib" / "kymo" / "libkymo.so"]).stdout
    assert "rdtsc" in code
    assert not re.search(r"%[xyz]mm|%st", code)


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "tests" / "unit").glob("*.c")))
def test_unit(build_folder, name):
    program = build_folder / "unit" / name
    if not program.exists():
        lacking("a build with KYMO_UNIT_TESTS")
    result = execute([program])
    assert result.returncode == 0, result.stdout + result.stderr
