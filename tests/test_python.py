import pstats
import signal
import sys
from pathlib import Path

import pytest
from harness import MS, PROGRAMS, assert_refused, conda_prefix, execute, lacking

SCRIPTS = PROGRAMS / "python"
EXACT = ("--python", "--overhead", "off")
VERSIONS = [
    "own",
    "3.13",
    *(pytest.param(version, marks=pytest.mark.slow) for version in ("3.8", "3.9", "3.10", "3.11", "3.12", "3.14")),
    *(pytest.param(version, marks=pytest.mark.slow) for version in ("3.13t", "3.14t")),
]


@pytest.fixture(params=VERSIONS)
def python(request):
    package = f"python-freethreading={request.param[:-1]}" if request.param.endswith("t") else f"python={request.param}"
    return sys.executable if request.param == "own" else conda_prefix(package) / "bin" / "python"


def own_calls(run, module="__main__"):
    return {
        row["name"]: row["calls"] for row in run.functions() if row["module"] == module and row["calls"] is not None
    }


def test_counts_match_cprofile(kymo, python):
    script = SCRIPTS / "shapes.py"
    assert execute([python, "-m", "cProfile", "-o", kymo.folder / "stats", script]).returncode == 0
    statistics = pstats.Stats(str(kymo.folder / "stats")).stats
    expected = {name: figures[1] for (file, _, name), figures in statistics.items() if file == str(script)}
    run = kymo.record(python, script, flags=EXACT)
    assert {name.rpartition(".")[2]: calls for name, calls in own_calls(run).items()} == expected
    assert (expected["fib"], expected["fails"]) == (177, 4)


def test_threads_names_and_nesting(kymo, python):
    command = [python, SCRIPTS / "shapes.py", "threads"]
    run = kymo.record(*command, flags=EXACT)
    assert run.result.stdout == execute(command).stdout
    calls = own_calls(run)
    assert (calls["in_thread"], calls["Tree.outer"], calls["Tree.outer.<locals>.inner"]) == (3, 3, 6)
    paths = run.paths()
    assert paths["<module>", "main", "load", "read"]["calls"] >= 1
    assert paths["<module>", "main", "spin"]["samples"] > 10
    assert paths["<module>", "main"]["blocked_ns"] > 40 * MS
    assert run.sql("select count(*) from traced where name = 'Tree.fib'") == [[(177,)]]


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing(kymo, python, method):
    run = kymo.record(python, SCRIPTS / "pool.py", method, flags=EXACT)
    assert (run.result.stdout, own_calls(run)["square"]) == ("328350\n", 100)


def test_ways_to_start(kymo, python, build_folder):
    script = kymo.folder / "job.py"
    assert execute([python, "-m", "venv", "--without-pip", kymo.folder / "env"]).returncode == 0
    script.write_text(f"#!{kymo.folder}/env/bin/python\nimport sys\ndef job(): print(sys.argv[1:])\njob()\n")
    script.chmod(0o755)
    package = {"PYTHONPATH": str(build_folder / "lib/kymo/python"), "PYTHONDONTWRITEBYTECODE": "1"}
    for start, rest in [
        ([kymo.program, "run", "--python"], ["--", script]),
        ([kymo.program, "run", "--python"], ["--", python, "-I", "-S", script]),
        ([kymo.program, "run", "--python"], ["--", "sh", "-c", f'{python} -m job "$@"', "sh"]),
        ([kymo.program, "python", f"--python-executable={python}"], [script]),
        ([kymo.program, "python", f"--python-executable={python}"], ["-m", "job"]),
        ([python, "-m", "kymo"], [script]),
    ]:
        run = kymo.next_run()
        result = execute([*start, "-o", run.folder, *rest, "-q", "b"], cwd=kymo.folder, env=package)
        assert (result.stdout, own_calls(run)["job"]) == ("['-q', 'b']\n", 1), result.stderr


@pytest.mark.parametrize("ending", ["raise KeyError('gone')", "raise SystemExit(7)", "import os; os._exit(9)"])
def test_endings_and_sitecustomize_are_unchanged(kymo, python, ending):
    (kymo.folder / "sitecustomize.py").write_text("print('customized', flush=True)\n")
    (kymo.folder / "job.py").write_text(f"def job():\n    {ending}\njob()\n")
    options = {"cwd": kymo.folder, "env": {"PYTHONPATH": str(kymo.folder)}}
    alone = execute([python, "job.py"], **options)
    run = kymo.record(python, "job.py", flags=["--python", "-q"], status=alone.returncode, **options)
    assert (run.result.stdout, run.result.stderr) == ("customized\n", alone.stderr)
    assert own_calls(run)["job"] == 1


@pytest.mark.parametrize(("flags", "leaves"), [((), 1), (("--python",), 2)])
def test_package(kymo, python, build_folder, flags, leaves):
    package = {"PYTHONPATH": str(build_folder / "lib/kymo/python"), "PYTHONDONTWRITEBYTECODE": "1"}
    assert execute([python, SCRIPTS / "marked.py"], env=package).stdout == "False\n"
    run = kymo.record(python, SCRIPTS / "marked.py", flags=flags, env={} if flags else package)
    calls = run.functions().calls()
    assert (run.result.stdout, calls["leaf"], calls["chosen"], "hidden" in calls) == ("True\n", leaves, 1, False)
    assert (calls["epoch"], calls["steps"], calls["nap"], calls["batch"]) == (1, 3, 2, 2)
    assert run.view("counters").named("loss")["max"] == 2


@pytest.mark.parametrize(
    ("flags", "present", "absent"),
    [
        (("-R", "fib"), {"Tree.fib"}, {"main", "load"}),
        (("-E", "^naps$", "-E", "^main$"), {"<module>"}, {"main", "Tree.fib"}),
        (("-ME", "^asyncio"), {"nap"}, {"sleep"}),
        (("-MR", "^asyncio", "-I", "^load$"), {"sleep", "load"}, {"nap"}),
        (("--python-c-calls",), {"sum", "thread_time"}, set()),
    ],
)
def test_choosing(kymo, python, flags, present, absent):
    names = kymo.record(python, SCRIPTS / "shapes.py", flags=[*EXACT, *flags]).functions().calls().keys()
    assert (present - names, absent & names) == (set(), set())


def test_arguments_and_lines(kymo, python):
    run = kymo.record(python, SCRIPTS / "marked.py", flags=[*EXACT, "--python-arguments", "--python-lines"])
    keys = ", ".join(f"extract_arg(arg_set_id, 'debug.{key}')" for key in ("number", "text", "file", "line"))
    source = str(SCRIPTS / "marked.py")
    assert run.sql(f"select {keys} from traced where name = 'leaf'") == [[(2, "x", source, 6), (1, "x", source, 6)]]


def test_cap_switches_off_busy_functions(kymo, python):
    script = "def tiny(): pass\ndef rare(): pass\nfor i in range(3_000_000):\n tiny()\n if i % 500_000 == 0: rare()"
    run = kymo.record(python, "-c", script, flags=["--python"])
    tiny, rare = run.functions().named("tiny"), run.functions().named("rare")
    assert (tiny["partial"], rare["partial"], rare["calls"]) == (True, False, 6)
    assert tiny["calls"] < 1_000_000
    assert "Python function" in run.health()["notes"]


def test_bad_input(kymo):
    assert_refused(kymo("python"), 2, "name the script")
    assert_refused(kymo("run", "--python", "-R", "(", "--", sys.executable, "-c", ""), 2, "(")
    assert "no Python" in kymo.record("true", flags=["--python"]).result.stderr


@pytest.mark.slow
@pytest.mark.parametrize(("victim", "status"), [("nobody", 0), ("worker", 1), ("parent", -signal.SIGKILL)])
def test_dataloader(kymo, victim, status):
    if execute(["/usr/bin/python3", "-c", "import torch"]).returncode:
        lacking("python3-torch")
    for index in range(64):
        (kymo.folder / f"item-{index}").write_bytes(bytes([1]) * 100)
    run = kymo.record("/usr/bin/python3", SCRIPTS / "loader.py", victim, flags=["--python"], status=status)
    workers = run.functions("--per", "process", "--name", r"^Items\.__getitem__$")
    items = [row for row in run.view("files") if Path(row["path"]).name.startswith("item-")]
    assert len(workers) == 2
    assert {row["read_bytes"] for row in items} == {100}
    assert len(items) >= {"nobody": 64, "worker": 36, "parent": 24}[victim]
    assert sum(row["calls"] for row in workers) - len(items) in ((0,) if victim == "nobody" else (0, 1, 2))
    assert own_calls(run)["step"] >= {"nobody": 16, "worker": 1, "parent": 6}[victim]
    assert run.health()["lost_events"] == 0


@pytest.mark.slow
def test_torchrun(kymo):
    (kymo.folder / "job.py").write_text("def job(): pass\njob()\n")
    # Without the last two, Debian's version fails on Python 3.11.
    launcher = ["/usr/bin/python3", "-m", "torch.distributed.run", "--nproc_per_node=2", "--redirects=1", "--tee=1"]
    assert own_calls(kymo.record(*launcher, "job.py", flags=["--python"]))["job"] == 2


@pytest.mark.parametrize(
    "flags", [(), pytest.param(("--python-c-calls", "--python-arguments"), marks=pytest.mark.slow)]
)
def test_threads_side_by_side(kymo, python, flags):
    run = kymo.record(python, SCRIPTS / "side_by_side.py", flags=[*EXACT, *flags])
    assert run.result.stdout == f"{'freethreading' not in str(python)}\n"
    assert (own_calls(run)["shared"], own_calls(run, "made")["fresh"]) == (6000, 6000)
    assert run.functions().named("tidy")["calls"] == 12


def test_a_function_that_the_cap_dropped_is_timed_by_samples(kymo, python):
    script = """if True:
        import time
        def tiny(ns):
            end = ns and time.thread_time_ns() + ns
            while end and time.thread_time_ns() < end: pass
        for _ in range(1_000_000): tiny(0)
        tiny(300_000_000)"""
    tiny = kymo.record(python, "-c", script, flags=["--python"]).functions().named("tiny")
    assert tiny["partial"]
    assert tiny["calls"] < 1_000_000
    assert tiny["total_ns"] >= tiny["cpu_ns"] > 200 * MS
