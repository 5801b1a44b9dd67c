"""Debian's own binaries, stripped and optimized, with every function probed."""

import re
import shutil
from pathlib import Path

import pytest
from harness import PROGRAMS, execute, need

LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")
SQLITE, LAMMPS, PYTHON = LIBRARIES / "libsqlite3.so.0", LIBRARIES / "liblammps.so.0", "/usr/bin/python3"
SMALL_SQL = (PROGRAMS / "workload.sql").read_text().replace("300000", "5000")
MELT = """units lj
lattice fcc 0.8442
region box block 0 5 0 5 0 5
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 3.0 87287
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0 2.5
fix 1 all nve
run 100
print "energy $(etotal:%.12g)"
"""
PYTHON_TESTS = (
    "test_asyncgen test_bytes test_class test_coroutines test_descr test_dict test_exceptions test_float test_fork1 "
    "test_gc test_generators test_grammar test_itertools test_json test_list test_long test_math test_os test_pickle "
    "test_re test_set test_struct test_thread test_threading_local test_unicode test_weakref test_zlib"
)


def assert_nearly_all_patched(run):
    health = run.health()
    assert health["functions_patched"] >= 0.99 * health["functions_found"] > 0
    assert health["lost_events"] == 0


def both_ways(kymo, command, library=None, **options):
    """Yields a run with probes in memory, and one with them rewritten."""
    flags = ["--summary-only"]
    yield kymo.trace(*command, flags=[*flags, *(["-MR", library.name] if library else [])], **options)
    if library:
        kymo.rewrite(library, name=library.name)
        options["env"] = {**options.get("env", {}), "LD_LIBRARY_PATH": str(kymo.folder)}
    else:
        command = [kymo.rewrite(shutil.which(command[0])), *command[1:]]
    yield kymo.record(*command, flags=[*flags, "--overhead", "off"], **options)


@pytest.mark.parametrize(
    "command, library",
    [
        (["lua5.4", PROGRAMS / "workload.lua"], None),
        (["sqlite3", ":memory:", SMALL_SQL], SQLITE),
        ([PYTHON, "-c", "import json, re; print(json.dumps(sorted(re.split('[aeiou]', re.__doc__))))"], None),
    ],
    ids=["lua", "sqlite", "python"],
)
def test_same_output(kymo, command, library):
    need(command[0])
    alone = execute(command).stdout
    assert alone
    for run in both_ways(kymo, command, library):
        assert run.result.stdout == alone
        assert_nearly_all_patched(run)


def test_counts_equal_gdb_breakpoints(kymo):
    need("gdb", "sqlite3")
    command = ["sqlite3", ":memory:", SMALL_SQL.replace("5000", "300")]
    names = ["sqlite3_step", "sqlite3BtreeInsert", "sqlite3VdbeExec", "sqlite3_value_text", "sqlite3Parser"]
    breaks = [step for name in names for step in (f"break *{name}", "ignore $bpnum 1000000")]
    steps = ["break sqlite3_initialize", "run", "delete", *breaks, "continue", "info breakpoints"]
    output = execute(["gdb", "-batch", *(f"--eval-command={step}" for step in steps), "--args", *command]).stdout
    theirs = [int(count) for count in re.findall(r"already hit (\d+) time", output)]
    ours = kymo.trace(*command, flags=["-MR", "libsqlite3"]).functions().calls()
    assert [ours[name] for name in names] == theirs


@pytest.mark.slow
def test_lammps(kymo):
    need("lmp")
    (kymo.folder / "in.melt").write_text(MELT)
    command = ["lmp", "-in", "in.melt", "-log", "none"]
    energy = re.search(r"^energy .*", execute(command, cwd=kymo.folder).stdout, re.M)[0]
    for run in both_ways(kymo, command, LAMMPS):
        assert energy in run.result.stdout
        assert_nearly_all_patched(run)
        assert run.functions().calls()["LAMMPS_NS::PairLJCut::compute(int, int)"] == 101


@pytest.mark.slow
def test_cpython_regression_suite(kymo):
    need(
        str(Path(execute([PYTHON, "-c", "import os; print(os.__file__)"]).stdout.strip()).parent / "test/test_dict.py")
    )
    for program, flags in ((PYTHON, ["--instrument"]), (kymo.rewrite(PYTHON, name="python3"), [])):
        flags = [*flags, "--overhead", "off", "--keep-last-size", "5M"]
        run = kymo.record(program, "-m", "test", *PYTHON_TESTS.split(), flags=flags, timeout=3600)
        assert "SUCCESS" in run.result.stdout
        assert_nearly_all_patched(run)
