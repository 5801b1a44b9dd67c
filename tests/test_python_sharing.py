"""Python's calls where kymo is not alone from the start: attaching, greenlets, and other profilers."""

import contextlib
import signal
import subprocess
import sys

import pytest
from harness import PROGRAMS, ROOT, conda_prefix, execute, lacking, wait_until
from test_python import EXACT, SCRIPTS, own_calls, python  # noqa: F401

WORK = {"work": 1, "on_main": 10, "on_old_thread": 20, "new_loop": 1, "on_new_thread": 30}
RUNNING = {"<module>": 1, "main": 1, "old_loop": 1, "sleeper": 1}


def own_paths(run):
    """Calls by their path, among the program's own functions."""
    names, paths = own_calls(run), {}
    for path, row in run.paths().items():
        own = tuple(name for name in path if name in names)
        if row["calls"] and row["module"] == "__main__":
            paths[own] = paths.get(own, 0) + row["calls"]
    return paths


@contextlib.contextmanager
def started(*command):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        assert process.stdout.readline() == "ready\n"
        yield process
        errors = process.communicate(timeout=60)[1]
        assert process.returncode == 0, errors


def ask(process, command):
    print(command, file=process.stdin, flush=True)
    return process.stdout.readline().strip()


@contextlib.contextmanager
def attached(kymo, process, *flags, until="main"):
    run = kymo.next_run()
    attacher = kymo.start("attach", process.pid, "-o", run.folder, "--export", "none", *flags)
    try:
        assert "attached" in attacher.stderr.readline()
        wait_until(lambda: not until or (run.capture.stat().st_size > 100 and until in own_calls(run)))
        yield run
    finally:
        attacher.send_signal(signal.SIGINT)
        errors = attacher.communicate()[1]
    assert attacher.returncode == 0, errors


def test_attach_traces_all_threads_and_leaves_nothing_behind(kymo, python):  # noqa: F811
    with started(python, SCRIPTS / "service.py") as service:
        with attached(kymo, service, *EXACT) as first:
            assert (ask(service, "work"), ask(service, "hooks")) == ("done", "True")
        assert (ask(service, "work"), ask(service, "hooks")) == ("done", "False")
        with attached(kymo, service, *EXACT, "-R", "^(main|on_old_thread)$", "--delay", "0.05") as chosen:
            ask(service, "work")
        with attached(kymo, service, until=None) as sampled:
            assert (ask(service, "work"), ask(service, "hooks")) == ("done", "False")
        with attached(kymo, service, *EXACT, "--python-c-calls") as again:
            ask(service, "work")
    assert own_calls(first) == {**RUNNING, **WORK, "first_command": 1, "hooks": 1}
    assert own_paths(first).keys() >= {("<module>", "main", "work", "on_main"), ("old_loop", "on_old_thread")}
    assert first.functions().named("sleeper")["blocked_ns"] > 0
    assert (first.health()["threads"], first.health()["lost_events"]) == (4, 0)
    # Whether `main` counts as a call depends on whether it is reported just before or after the delay has passed.
    assert {**own_calls(chosen), "main": 1} == {"main": 1, "on_old_thread": 20}
    assert "main" in own_calls(chosen)
    assert own_calls(sampled) == {}
    assert own_calls(again) == {**RUNNING, **WORK}
    assert again.functions().calls()["SimpleQueue.put"] == 2


@pytest.fixture(params=["own", "3.13", pytest.param("3.9", marks=pytest.mark.slow)])
def green_python(request):
    if request.param != "own":
        return conda_prefix(f"python={request.param}", "gevent", "coverage") / "bin" / "python"
    if execute([sys.executable, "-c", "import gevent, coverage"]).returncode:
        lacking("python3-gevent or python3-coverage")
    return sys.executable


def test_each_greenlet_has_its_own_stack(kymo, green_python):
    command = [green_python, SCRIPTS / "fibers.py"]
    run = kymo.record(*command, flags=[*EXACT, "-q", "-E", "^secret$"])
    assert run.result.stderr == execute(command).stderr
    assert own_paths(run) == {
        ("<module>",): 1,
        ("<module>", "main"): 1,
        ("<module>", "main", "after"): 1,
        ("ping",): 1,
        ("ping", "step"): 5,
        ("ping", "step", "leaf"): 5,
        ("ping", "pause"): 1,
        ("ping", "after"): 1,
        ("pong",): 1,
        ("pong", "pong_start"): 1,
        ("pong", "step"): 2,
        ("pong", "step", "leaf"): 1,
        ("failing",): 1,
    }
    assert run.sql("select distinct depth from traced where name in ('ping', 'pong')") == [[(0,)]]


def test_attach_finds_the_stacks_of_suspended_greenlets(kymo, green_python):
    with started(green_python, SCRIPTS / "fibers.py", "wait") as process, attached(
        kymo, process, *EXACT, until="pause"
    ) as run:
        assert ask(process, "go on") == ""
    paths = own_paths(run)
    assert (paths["ping",], paths["ping", "step"], paths["ping", "after"]) == (1, 3, 1)
    assert (paths["pong",], paths["pong", "pong_start"], paths["pong", "secret", "leaf"]) == (1, 1, 1)
    assert paths["<module>", "main", "after"] == 1


def test_gevent(kymo, green_python):
    paths = own_paths(kymo.record(green_python, SCRIPTS / "green_sleeps.py", flags=EXACT))
    assert {path: calls for path, calls in paths.items() if "client" in path} == {
        ("client",): 20,
        ("client", "nap"): 60,
        ("client", "handled"): 60,
    }


def test_beside_coverage(kymo, green_python):
    command = [green_python, "-m", "coverage", "run", SCRIPTS / "shapes.py"]
    reports = []
    for core in ("ctrace", "sysmon"):
        assert own_calls(kymo.record(*command, flags=EXACT, env={"COVERAGE_CORE": core}))["Tree.fib"] == 177
        reports.append(execute([*command[:3], "report", "-m"], cwd=kymo.folder).stdout)
    execute(command, cwd=kymo.folder)
    assert reports == 2 * [execute([*command[:3], "report", "-m"], cwd=kymo.folder).stdout]
    assert "shapes.py" in reports[0]


@pytest.mark.parametrize("flags", [(), ("--python-c-calls",)])
def test_other_profilers_see_what_they_see_alone(kymo, build, python, flags):  # noqa: F811
    calls_during = {"by_setprofile": 1, "by_cprofile": 1, "by_threading": 1, "with_debugger": 1, "by_callbacks": 2}
    if execute([python, "-c", "import sys; sys.monitoring"]).returncode:
        calls_during |= {"by_failing": 0, "by_native": 1, "native_with_debugger": 1}
    elif flags:
        # There the interpreter itself shows them the return of the call that sets them.
        del calls_during["by_setprofile"], calls_during["with_debugger"]
    library = build(ROOT / "tests/stand_ins/python_profiler.c", "-shared", "-fPIC")
    command = [python, SCRIPTS / "profilers.py", library, *calls_during]
    alone, run = execute(command), kymo.record(*command, flags=[*EXACT, *flags])
    assert run.result.stdout.splitlines() == alone.stdout.splitlines()
    assert "by_native" not in calls_during or "(True, 0)" in alone.stdout
    calls, paths = own_calls(run), own_paths(run)
    assert calls["during"] == sum(calls_during.values())
    assert paths["<module>", "main", "after", "leaf"] == len(calls_during)
    assert paths["<module>", "main", "by_cprofile", "during"] == paths["on_thread", "after"] == 1
    assert "by_native" not in calls_during or paths["sleeper", "after"] == 1
    assert not {"refused", "listen"} & calls.keys()


@pytest.mark.slow
def test_beside_the_profiler_of_pytorch(kymo):
    command = ["/usr/bin/python3", PROGRAMS / "python/torch_stacks.py"]
    if execute([command[0], "-c", "import torch"]).returncode:
        lacking("python3-torch")
    run = kymo.record(*command, flags=["--python"])
    assert run.result.stdout == execute(command).stdout
    assert "aten::linear" in run.result.stdout
    assert own_paths(run)["<module>", "main", "step"] == 2


@pytest.mark.slow
def test_an_older_python_is_left_alone(kymo):
    command = [conda_prefix("python=3.6") / "bin" / "python", "-uc", "print('ready'); print(eval(input()))"]
    assert "3.8 or newer" in kymo.record(*command, flags=["--python"], input="1").health()["notes"]
    with started(*command) as process, attached(kymo, process, "--python", until=None):
        assert ask(process, "(lambda: 7)()") == "7"


def test_a_profiled_block_leaves_the_programs_profiler(kymo, build_folder, python):  # noqa: F811
    script = """if True:
        import cProfile, kymo, pstats
        def leaf(): pass
        with cProfile.Profile() as profile:
            with kymo.profile:
                leaf()
            leaf()
        print([figures[0] for key, figures in pstats.Stats(profile).stats.items() if key[2] == "leaf"])"""
    package = {"PYTHONPATH": str(build_folder / "lib/kymo/python"), "PYTHONDONTWRITEBYTECODE": "1"}
    run = kymo.record(python, "-c", script, env=package)
    assert (run.result.stdout, own_calls(run)) == ("[2]\n", {"leaf": 1})
