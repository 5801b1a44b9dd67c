"""Python's frames in the stacks of a run with default settings."""

import re
import sys
import sysconfig
from pathlib import Path

import pytest
from harness import MS, PROGRAMS, conda_prefix, execute, lacking, line_of, need, wait_until
from test_python_sharing import ask, attached, started

MIXED, HAZARDS = PROGRAMS / "python" / "mixed.py", PROGRAMS / "python" / "hazards.py"
FAST = ("--sampling-freq", "10000")
# One for each way of joining the two stacks: by cframes, by shims and by counting.
QUICK_BUILDS = ["own", "python=3.13", "python=3.9 gevent coverage"]
BUILDS = [
    *QUICK_BUILDS,
    *(f"python=3.{minor}" for minor in (8, 10, 11, 12, 14)),
    *(f"python-freethreading=3.{minor}" for minor in (13, 14)),
]


def on_every_build(quick):
    builds = [pytest.param(build, marks=() if build in quick else pytest.mark.slow) for build in BUILDS]
    return pytest.mark.parametrize("python", builds, indirect=True)


@pytest.fixture
def python(request):
    return sys.executable if request.param == "own" else conda_prefix(*request.param.split()) / "bin" / "python"


def paths_of(run, figure, module="__main__", *options):
    """The call paths that have the figure, with only the functions of that module."""
    by_id, found = {None: ()}, set()
    for row in run.view("tree", *options):
        by_id[row["id"]] = by_id[row["parent"]] + ((row["name"],) if row["module"] == module else ())
        if row[figure]:
            found.add(by_id[row["id"]])
    return found


def is_in_order(names, path):
    rest = iter(path)
    return all(name in rest for name in names)


def line_row(lines, comment):
    number = line_of(MIXED, f"# {comment}")
    return next(row for row in lines if (row["file"], row["line"]) == (str(MIXED), number))


def interpreter_rows(run):
    return [row["name"] for row in run.functions() if row["module"].startswith(("python", "libpython"))]


@on_every_build(quick=QUICK_BUILDS)
def test_stacks_have_functions_and_lines(kymo, python):
    cases = ("names", "sleeps", "compresses", "calls_back", "generates", "threads")
    run = kymo.record(python, MIXED, *cases, flags=("--sampling-freq", "1000"))
    top = ("<module>", "main")
    method = ("Model.fit", "Model.fit.<locals>.step", "decorated.<locals>.wrapper", "Model.Layer.forward")
    assert paths_of(run, "samples") >= {
        (*top, "names", *method, "burn"),
        (*top, "names", "names.<locals>.<lambda>", "größe", "burn"),
        (*top, "generates", "relay", "produce", "burn"),
        (*top, "generates", "serve", "burn"),
        (*top, "calls_back", "compare", "burn"),
        ("burn",),
    }
    assert paths_of(run, "blocked_ns") >= {(*top, "sleeps"), (*top, "calls_back", "compare"), ("never_wakes",)}

    paths = run.paths()
    assert any(is_in_order(("compresses", "deflate"), path) for path in paths)
    under_callback = [path for path in paths if "compare" in path]
    assert under_callback
    assert all(is_in_order(("calls_back", "ffi_call", "bsearch", "compare"), path) for path in under_callback)
    assert interpreter_rows(run) == []

    lines = run.view("lines")
    for comment in ("burning", "in a method", "in a closure", "in a library"):
        assert line_row(lines, comment)["samples"]
    assert line_row(lines, "long sleep")["blocked_ns"] > 100 * MS
    assert line_row(lines, "short sleep")["blocked_ns"]
    assert line_row(lines, "for ever")["blocked_ns"]
    fit = run.functions().named("Model.fit")
    assert (fit["kind"], fit["file"], fit["line"]) == ("python", str(MIXED), line_of(MIXED, "def fit(self):"))


def test_a_relative_path_is_made_whole(kymo):
    job = kymo.folder / "inner" / "job.py"
    job.parent.mkdir()
    job.write_text("print('ready', flush=True)\ninput()")
    run, script = kymo.next_run(), f"import os, runpy; os.chdir('{job.parent}'); runpy.run_path('job.py')"
    with started(kymo.program, "run", "-o", run.folder, "--export", "none", sys.executable, "-c", script) as process:
        wait_until(lambda: run.capture.stat().st_size > 100 and str(job) in run.view("lines").names("file"))
        print(file=process.stdin, flush=True)
    assert run.view("lines").names("file") & {str(job), "job.py"} == {str(job)}


def test_a_window(kymo):
    script = "import time\ndef late(): time.sleep(1.5)\nlate()"
    run = kymo.record(sys.executable, "-c", script, flags=("--delay", "0.2", "--duration", "600"))
    assert run.functions().named("late")["blocked_ns"]


@on_every_build(quick=QUICK_BUILDS[:2])
def test_frames_that_are_built_and_freed(kymo, python):
    cases = ("chunks", "generators", "finalizers", "dying_threads", "freed_code", "daemons")
    run = kymo.record(python, HAZARDS, *cases, flags=FAST)
    assert run.result.stdout == "survived\n"
    made = [path for path in run.paths() if path[-1][:5] in ("left_", "rite_")]
    assert {path[-1][:4] for path in made} == {"left", "rite"}
    assert [path for path in made if {"left": "run_rite", "rite": "run_left"}[path[-1][:4]] in path] == []
    assert {"run_left", "run_rite"} <= {name for path in made for name in path}
    assert {"descend", "nested", "Finalized.__del__", "hash_forever"} <= run.functions().names()


def test_the_interpreter_can_be_shown(kymo):
    run = kymo.record(sys.executable, MIXED, "names", "sleeps", flags=("--python-frames=false",))
    assert "_PyEval_EvalFrameDefault" in interpreter_rows(run)
    assert "python" not in run.functions().names("kind")


def test_an_interpreter_with_probes_keeps_its_frames(kymo):
    # The interpreter makes some ten such calls itself, so the samples must be well above that.
    script = "import time\nwhile time.thread_time() < 0.4: sum(range(100_000))"
    run = kymo.trace("/usr/bin/python3", "-S", "-c", script, flags=("-R", "^Py_RunMain$|GILState"))
    functions = run.functions()
    assert functions.named("_PyEval_EvalFrameDefault")["samples"]
    assert functions.calls().get("PyGILState_GetThisThreadState", 0) < functions.named("Py_RunMain")["samples"]


def test_an_unknown_version_has_native_stacks(kymo):
    run = kymo.record(conda_prefix("python=3.6") / "bin" / "python", "-c", "import time; time.sleep(0.1)")
    assert "_PyEval_EvalFrameDefault" in interpreter_rows(run)
    assert "CPython 3.8 to 3.14" in run.health()["notes"]


def test_greenlets(kymo):
    if execute([sys.executable, "-c", "import greenlet"]).returncode:
        lacking("python3-gevent")
    run = kymo.record(sys.executable, HAZARDS, "greenlets", flags=FAST)
    assert run.result.stdout == "survived\n"
    assert "greenlets.<locals>.green" in run.functions().names()


def test_children_and_sites(kymo):
    run = kymo.record(sys.executable, MIXED, "children", "writes", flags=("--sampling-freq", "1000"))
    assert len({row["pid"] for row in run.functions("--per", "process") if row["name"] == "in_child"}) == 2
    files = {Path(row["path"]).stem: row for row in run.view("files")}
    for name in ("first", "second"):
        assert files[name]["site"].startswith("save (mixed.py:")
        assert f"saves_{name}" in files[name]["stack"]


@pytest.mark.parametrize("how", ["linked", "loaded"])
def test_embedded(kymo, build, how):
    configuration = Path(sysconfig.get_config_var("LIBPL"))
    archive = configuration / sysconfig.get_config_var("LIBRARY")
    need(str(archive))
    linked = ("-DLINKED", "-no-pie", "-rdynamic", archive, "-lm", "-lz", "-lexpat")
    host = build("python/host.c", *(linked if how == "linked" else ()))
    library = archive.with_suffix(".so") if how == "loaded" else sys.executable
    run = kymo.record(host, library, MIXED, "names", "sleeps", env={"PYTHONHOME": sys.base_prefix})
    paths = run.paths()
    for callee in ("burn", "sleeps"):
        assert any(path[-1] == callee and is_in_order(("host_runs_script", "<module>", "main"), path) for path in paths)
    assert run.functions().names().isdisjoint({"Py_BytesMain", "Py_RunMain", "_PyEval_EvalFrameDefault"})


@on_every_build(quick=["own"])
def test_attaching(kymo, python):
    with started(python, PROGRAMS / "python" / "service.py") as service:
        for _ in range(2):
            with attached(kymo, service, until=None) as run:
                wait_until(lambda: run.capture.stat().st_size > 100 and "sleeper" in run.functions().names())
                assert ask(service, "work") == "done"
            assert run.functions().named("sleeper")["blocked_ns"]
            assert interpreter_rows(run) == []


@pytest.mark.parametrize("peer", [("cProfile", "-o", "profile"), ("coverage", "run")], ids=lambda peer: peer[0])
def test_beside_other_profilers(kymo, peer):
    if execute([sys.executable, "-c", f"import {peer[0]}"]).returncode:
        lacking(f"python3-{peer[0]}")
    run = kymo.record(sys.executable, "-m", *peer, MIXED, "names", flags=("--sampling-freq", "1000"))
    assert any(is_in_order(("names", "Model.fit", "burn"), path) for path in run.paths())


@on_every_build(quick=["own"])
def test_traced_and_sampled_functions_are_one(kymo, python):
    flags = ("--python", "--overhead", "off", "--sampling-freq", "1000", "-E", "genexpr")
    run = kymo.record(python, MIXED, "names", "sleeps", flags=flags)
    own = [row for row in run.view("tree", "--all") if row["module"] == "__main__" and "genexpr" not in row["name"]]
    assert [(row["calls"], bool(row["samples"])) for row in own if row["name"] == "burn"] == [(1, True)] * 2
    assert run.functions().named("sleeps")["blocked_ns"]
    assert line_row(run.view("lines"), "in a method")["samples"]


def test_summary_exports_and_web_report(kymo):
    run = kymo.record(sys.executable, MIXED, "names", flags=("--sampling-freq", "1000"))
    assert re.search(r"Your Python lines.*(\n.+)* burn.* mixed.py:\d+", kymo("report", run.folder).stdout)
    for form, expected in (("folded", ";names;Model.fit;Model.fit.<locals>.step;"), ("html", "# burning")):
        assert kymo("export", run.folder, "--format", form, "-o", form).returncode == 0
        text = (kymo.folder / form).read_text()
        assert expected in text
        assert "_PyEval_EvalFrameDefault" not in text


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ("--python",)])
def test_cells_of_a_notebook(kymo, flags):
    cells = [
        "import time\ndef nap():  # größe\n    time.sleep(0.3)\n",
        "x = 1\ntime.sleep(0.3)",
        "x = 2\nnap()\n\n",
    ]
    script = f"""from jupyter_client.manager import start_new_kernel
manager, client = start_new_kernel()
for cell in {cells!r}:
    client.execute_interactive(cell)
manager.shutdown_kernel()"""
    run = kymo.record(conda_prefix("python=3.13", "ipykernel") / "bin" / "python", "-c", script, flags=flags)
    lines = {(row["function"], row["file"], row["line"]) for row in run.view("lines") if row["blocked_ns"]}
    assert lines >= {("nap", "Cell In[1]", 3), ("Cell In[2]", "Cell In[2]", 2), ("Cell In[3]", "Cell In[3]", 2)}


@pytest.mark.slow
def test_endless_new_code_takes_bounded_memory(kymo):
    run = kymo.record(sys.executable, HAZARDS, "endless_code", flags=("--heap",))
    sites = run.view("heap", "--all").names("site")
    assert "(other Python code)" in run.health()["notes"]
    assert sum(site.startswith("made_") for site in sites) < 1 << 14
    assert any(site.startswith("drop_large") for site in sites)


def pyenv_pythons():
    found = Path.home().glob(".pyenv/versions/3.*/bin/python")
    return sorted(str(path) for path in found if int(path.parts[-3].split(".")[1]) >= 8)


@pytest.mark.slow
@pytest.mark.parametrize("program", ["/usr/bin/python3", *pyenv_pythons()])
def test_cpython_suite_at_a_high_rate(kymo, program):
    if execute([program, "-c", "import test.test_frame"]).returncode:
        lacking(f"the test suite of {program}")
    parts = "generators coroutines asyncgen frame code exceptions sys_settrace sys_setprofile weakref gc thread fork1"
    run = kymo.record(program, "-m", "test", *(f"test_{part}" for part in parts.split()), flags=FAST, timeout=900)
    health = run.health()
    assert "SUCCESS" in run.result.stdout
    assert health["samples"] > 10_000
    assert health["truncated_stacks"] < 0.02 * health["samples"]
