"""A function is identified by where it is defined."""

import json

import pytest
from harness import MS, PROGRAMS, Rows, Run, execute, need

HELPER = """#include "work.h"
static {how} void helper(void) {{ BURN_MS({ms}); }}
APART void {caller}(void) {{ for (int i = 0; i < {calls}; i++) helper(); }}
"""
MAIN = """#include "work.h"
void left(void), right(void);
APART void helper(void) { BURN_MS(1); }
int main(void) { left(); right(); helper(); return 0; }
"""
INLINED = "inline __attribute__((always_inline))"


def compile_in(folder, sources, *flags, compiler="gcc"):
    need(compiler)
    for name, text in sources.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    units = [name for name in sources if not name.endswith(".h")]
    result = execute([compiler, "-O2", "-I", PROGRAMS, *flags, *units, "-o", "app"], cwd=folder)
    assert result.returncode == 0, result.stderr
    return folder / "app"


def helpers(folder, *flags, how="APART", files=("left.c", "right.c"), blank_lines=0, ms=10):
    sources = {
        name: "\n" * blank_lines + HELPER.format(how=how, ms=ms, caller=caller, calls=calls)
        for name, caller, calls in zip(files, ("left", "right"), (2, 6), strict=True)
    }
    return compile_in(folder, {**sources, "main.c": MAIN}, *flags)


def calls_of(run, word):
    return {name: calls for name, calls in run.functions().calls().items() if word in name}


@pytest.mark.parametrize(
    "flags, files, places",
    [
        (["-g"], ("left.c", "right.c"), ("left.c:2", "right.c:2", "main.c:3")),
        (["-g", "-flto"], ("left.c", "right.c"), ("left.c:2", "right.c:2", "main.c:3")),
        ([], ("left.c", "right.c"), ("left.c", "right.c", "global")),
        ([], ("a/part.c", "b/part.c"), ("part.c", "part.c #2", "global")),
    ],
)
def test_static_functions_traced_and_sampled(kymo, flags, files, places):
    run = kymo.trace(helpers(kymo.folder, *flags, files=files), flags=["-f", "1000"])
    names = [f"helper ({place})" for place in places]
    assert calls_of(run, "helper") == dict(zip(names, (2, 6, 1), strict=True))
    assert {name for name in run.functions().names() if "helper" in name} == set(names)
    assert run.paths()["_start", "main", "right", names[1]]["samples"] > 0
    assert names[1] in run.result.stderr


def test_inlined_from_files_of_one_name(kymo):
    program = helpers(kymo.folder, "-g", how=INLINED, files=("a/part.c", "b/part.c"), ms=25)
    folded = kymo("export", kymo.record(program).folder, "--format", "folded", "-o", "-").stdout
    assert "main;left;helper (a/part.c:2)" in folded
    assert "main;right;helper (b/part.c:2)" in folded


def test_one_definition_is_one_row(kymo):
    user = '#include "{}"\nvoid {}(void) {{ shared(); }}\n'
    sources = {
        "shared.h": '#include "work.h"\nstatic APART void shared(void) { BURN_MS(1); }\n',
        "left.c": user.format("shared.h", "left"),
        "below/right.c": user.format("../shared.h", "right"),
        "main.c": MAIN,
    }
    assert calls_of(kymo.trace(compile_in(kymo.folder, sources, "-g")), "shared") == {"shared": 2}


def test_rows_group_across_processes_and_nodes(kymo):
    job = kymo.folder / "job"
    job.mkdir()
    for node in ("one", "two"):
        program = helpers(kymo.folder / node, "-g", ms=1)
        kymo.trace("sh", "-c", f"{program}; {program}").capture.rename(job / f"{node}.kymo")
    expected = {"helper (left.c:2)": 8, "helper (right.c:2)": 24, "helper (main.c:3)": 4}
    assert calls_of(Run(kymo, job), "helper") == expected
    assert kymo("merge", job, "-o", "merged.kymo").returncode == 0
    assert calls_of(Run(kymo, kymo.folder / "merged.kymo"), "helper") == expected


def test_timeline_coverage_and_diff(kymo):
    program = helpers(kymo.folder / "old", "-g")
    old, new = kymo.trace(program), kymo.trace(helpers(kymo.folder / "new", "-g", blank_lines=5))
    (slices,) = old.sql("select distinct name from slice where name like 'helper%' order by 1")
    assert slices == [("helper (left.c:2)",), ("helper (main.c:3)",), ("helper (right.c:2)",)]
    covered = kymo.record(program, flags=["--coverage", "function"]).view("coverage")
    assert covered.named("helper (right.c:2)", "function")["calls"] == 6
    changes = Rows(json.loads(kymo("diff", old.folder, new.folder, "--format", "json").stdout))
    rows = {row["name"]: row for row in changes if "helper" in row["name"]}
    assert set(rows) == {"helper (left.c:7)", "helper (right.c:7)", "helper (main.c:3)"}
    assert min(rows["helper (right.c:7)"][side] for side in ("old_ns", "new_ns")) > 0


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_lambdas_and_anonymous_namespaces(kymo, compiler):
    part = '#include "work.h"\nnamespace {{ {} void step(int ms) {{ BURN_MS(ms); }} }}\nvoid {}() {{ step(50); }}\n'
    sources = {
        "left.cpp": part.format("APART", "left"),
        "right.cpp": part.format("APART", "right"),
        "main.cpp": """#include "work.h"
void left(), right();
#define LAMBDA []() __attribute__((always_inline)) { BURN_MS(50); }
int main() {
    auto a = LAMBDA; auto b = LAMBDA;
    a(); b(); left(); right();
}""",
    }
    names = kymo.record(compile_in(kymo.folder, sources, "-g", compiler=compiler)).functions().names()
    assert {f"(anonymous namespace)::step(int) ({file}:2)" for file in ("left.cpp", "right.cpp")} <= names
    assert len([name for name in names if name.startswith("main::") and "operator()" in name]) == 2


def test_a_local_function_is_one_row_whether_inlined_or_not(kymo):
    source = f"""#include "work.h"
namespace {{ {INLINED} void step(int ms) {{ BURN_MS(ms); }} }}
void (*volatile pointer)(int) = step;
int main() {{ step(50); pointer(50); }}"""
    rows = kymo.record(compile_in(kymo.folder, {"main.cpp": source}, "-g", compiler="g++")).functions()
    (row,) = [row for row in rows if "step" in row["name"]]
    assert row["total_ns"] > 70 * MS


def test_fortran_contained_procedures(kymo):
    host = "subroutine {}\n{}contains\nsubroutine inner\nprint *, 1\nend subroutine\nend subroutine\n"
    sources = {
        "left.f90": host.format("left", "call inner\n"),
        "right.f90": host.format("right", "call inner\ncall inner\n"),
        "main.f90": "call left\ncall right\nend\n",
    }
    run = kymo.trace(compile_in(kymo.folder, sources, "-g", "-O0", compiler="gfortran"))
    assert calls_of(run, "inner") == {"inner (left.f90:4)": 1, "inner (right.f90:5)": 2}


def test_python(kymo):
    need("/usr/bin/python3")
    (kymo.folder / "one.py").write_text("""class Box:
    @property
    def size(self): return 1
    @size.setter
    def size(self, value): pass
f = lambda: 1
g = lambda: 2
Box().size = Box().size + Box().size + f() + g() + g() + g()
""")
    (kymo.folder / "two.py").write_text("pass\n")
    script = "for s in one.py two.py ./two.py; do /usr/bin/python3 $s; done"
    rows = kymo.record("sh", "-c", script, flags=["--python", "--overhead", "off"]).functions()
    assert {row["name"]: row["calls"] for row in rows if row["module"] == "__main__"} == {
        "<module> (one.py:1)": 1,
        "<module> (two.py:1)": 2,
        "Box": 1,
        "Box.size (one.py:2)": 2,
        "Box.size (one.py:4)": 1,
        "<lambda> (one.py:6)": 1,
        "<lambda> (one.py:7)": 3,
    }


def test_python_lambdas_on_one_line(kymo):
    need("/usr/bin/python3")
    if execute(["/usr/bin/python3", "-c", "(lambda: 0).__code__.co_positions"]).returncode:
        pytest.skip("columns are known from Python 3.11 on")
    (kymo.folder / "two.py").write_text("f, g = lambda: 1, lambda: 2\nf() + g() + g()\n")
    run = kymo.record("/usr/bin/python3", "two.py", flags=["--python", "--overhead", "off"])
    assert calls_of(run, "(two.py") == {"<lambda> (two.py:1:16)": 1, "<lambda> (two.py:1:27)": 2}


def test_diff_where_one_of_the_namesakes_is_gone(kymo):
    need("/usr/bin/python3")
    folders = []
    for head, lambdas in (("", 4), ("\n" * 2, 3)):
        (kymo.folder / "job.py").write_text(head + "".join("(lambda: 0)()\n" + "\n" * gap for gap in range(lambdas)))
        folders.append(kymo.record("/usr/bin/python3", "job.py", flags=["--python", "--overhead", "off"]).folder)
    changes = json.loads(kymo("diff", *folders, "--format", "json").stdout)
    assert {row["name"] for row in changes if "job.py:" in row["name"]} == {
        *(f"<lambda> (job.py:{line})" for line in (3, 4, 6)),
        "<lambda> (formerly job.py:7)",
    }


def test_python_functions_that_are_compiled_from_strings(kymo):
    need("/usr/bin/python3")
    (kymo.folder / "made.py").write_text("""import dataclasses
@dataclasses.dataclass
class A: x: int
@dataclasses.dataclass
class B: x: int
A(1), B(1), B(1)
for source, calls in [("'a'", 1), ("'b'", 2), ("1", 3), ("2", 2), ("2", 2)]:
    exec("def made(): return " + source)
    for _ in range(calls): made()
exec("def alone(): pass")
alone()
""")
    script = "/usr/bin/python3 made.py; /usr/bin/python3 made.py"
    run = kymo.record("sh", "-c", script, flags=["--python", "--overhead", "off"])
    calls = run.functions().calls()
    assert (calls["A.__init__"], calls["B.__init__"], calls["alone"]) == (2, 4, 2)
    assert sorted(calls_of(run, "made (<string>:1 #").values()) == [2, 4, 6, 8]


def test_rust_closures_without_dwarf(kymo):
    need("rustc")
    (kymo.folder / "app.rs").write_text("""
fn repeat(f: &dyn Fn(u64) -> u64, n: u64) { for i in 0..n { f(i); } }
fn main() { repeat(&|x| x * 3 + 1, 3); repeat(&|x| x / 7 + 5, 5); }
""")
    assert execute(["rustc", "app.rs"], cwd=kymo.folder).returncode == 0
    run = kymo.trace("sh", "-c", "./app; ./app", flags=["-R", "^app::"])
    assert sorted(calls_of(run, "app::main::{").values()) == [6, 10]
