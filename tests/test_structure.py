"""The rules of docs/architecture.md that a compiler does not enforce, and the unit tests."""

import re

import pytest
from harness import ROOT, execute, lacking

INSIDE = ["sources", "agent", "unwind", "wire", "bare"]
COMMON = ["settings", "base", "bare"]
CHAINS = [
    INSIDE,
    ["cli", "export", "analysis", "capture", *COMMON],
    ["cli", "recorder", "binary", "capture", *COMMON],
    ["cli", "recorder", "binary", "unwind", "wire", "bare"],
]


def test_includes_point_one_way():
    allowed = {(upper, lower) for chain in CHAINS for place, upper in enumerate(chain) for lower in chain[place:]}
    used = {
        (path.relative_to(ROOT / "src").parts[0], folder, path.name)
        for path in (ROOT / "src").rglob("*.[chS]")
        for folder in re.findall(r'^#include "(\w+)/', path.read_text(), re.M)
        if folder not in ("kymo", "omnitrace")
    }
    assert len(used) > 100
    assert [use for use in used if use[:2] not in allowed] == []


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
