import re

import pytest
from harness import PROGRAMS, assert_refused, execute, need
from test_sampling import marked_line


def line_counts(rows):
    return {row["line"]: row["count"] for row in rows if row["file"].endswith("branches.c")}


@pytest.mark.parametrize("compiler, level", [("gcc", "-O0"), ("gcc", "-O2"), ("clang", "-O1")])
def test_loops_nest_and_are_labelled(kymo, build, compiler, level):
    paths = kymo.trace(build("branches.c", level, compiler=compiler), flags=["--loops"]).paths()
    (path,) = {path[path.index("grid") :] for path in paths if path[-1] == "classify" and "grid" in path}
    assert len(path) == 4
    outer, inner = (re.fullmatch(r"loop at branches\.c:(\d+)-(\d+) in grid", name) for name in path[1:3])
    assert int(outer[1]) == marked_line("branches.c", "outer")
    assert int(inner[1]) == marked_line("branches.c", "inner")
    calls = {name: sum(row["calls"] or 0 for key, row in paths.items() if key[-1] == name) for name in path}
    assert list(calls.values()) == [3, 3, 12, 3 * (3 * 12 + 5)]


def test_function_coverage(kymo, build):
    rows = kymo.record(build("branches.c"), flags=["--coverage", "function"]).view("coverage")
    counts = {row["function"]: row["count"] for row in rows}
    assert (counts["main"], counts["grid"], counts["classify"], counts["only_with_argument"]) == (1, 3, 123, 0)


def test_block_coverage_agrees_with_gcov(kymo, build):
    need("gcov")
    execute(["gcc", "-O0", "--coverage", "-o", "counted", PROGRAMS / "branches.c"], cwd=kymo.folder)
    execute(["./counted"], cwd=kymo.folder)
    (data,) = kymo.folder.glob("*.gcda")
    listing = execute(["gcov", "--stdout", data], cwd=kymo.folder).stdout
    # gcov also counts labels, which have no code.
    found = re.findall(r"^ *(#####|\d+)\*?: *(\d+):(?! *(?:case|default))", listing, re.M)
    theirs = {int(line): int(count.replace("#####", "0")) for count, line in found}
    ours = line_counts(kymo.record(build("branches.c", "-O0"), flags=["--coverage", "block"]).view("coverage"))
    assert len(theirs) > 20
    assert {line: ours.get(line) for line in theirs} == theirs


def test_runs_add_up_and_genhtml_reads_them(kymo, build):
    need("genhtml")
    program = kymo.rewrite(build("branches.c", "-O0"), "--coverage", "block")
    runs = [kymo.record(program), kymo.record(program, "argument")]
    first, second = (line_counts(run.view("coverage")) for run in runs)
    assert line_counts(runs[0].view("coverage", runs[1].folder)) == {line: first[line] + second[line] for line in first}
    assert kymo("export", *(run.folder for run in runs), "--format", "lcov", "-o", "all.info").returncode == 0
    assert "FNDA:1,only_with_argument" in (kymo.folder / "all.info").read_text()
    result = execute(["genhtml", "-o", "html", "all.info"], cwd=kymo.folder)
    assert result.returncode == 0, result.stderr
    assert "(4 of 4 functions)" in result.stdout


def test_lcov_needs_coverage_and_lines(kymo, build):
    plain, bare = kymo.record("true"), kymo.record(build("branches.c", "-s"), flags=["--coverage", "block"])
    assert_refused(kymo("export", plain.folder, "--format", "lcov", "-o", "out"), 1, "--coverage")
    assert_refused(kymo("export", bare.folder, "--format", "lcov", "-o", "out"), 1, "-g")
    assert not list(kymo.folder.glob("out*"))
