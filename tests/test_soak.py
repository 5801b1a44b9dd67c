"""Each kind of growth, at a size that reaches its bound and at ten times that, with the summary and the exports."""

import os
import sys

import pytest
from harness import PROGRAMS, execute, told

pytestmark = pytest.mark.slow

MB = 1_000_000
MOST_IN_PROGRAM, MOST_IN_KYMO = 48 * MB, 300 * MB
# It counts what is only reserved too, such as the stacks of threads.
DATA_LIMIT_MB = 1000
TRACED = ("--instrument", "--overhead", "off", "--function-include", ".")
KINDS = [
    ("stats", 1_000_000, ()),
    ("stats", 1_000_000, ("--summary-only",)),
    ("stats", 1_000_000, ("--max-size", "50M")),
    ("folders", 200_000, ()),
    ("reads", 100_000, ()),
    ("deep_stacks", 300, ("--stack-depth", "5000")),
    ("call_paths", 30_000, TRACED),
    ("heap_sites", 100_000, ("--heap",)),
    ("regions", 1_000_000, ()),
    ("marks", 200_000, ()),
    ("texts", 200_000, ()),
    ("semaphores", 1_000_000, ()),
    ("threads", 50_000, ()),
    ("processes", 25_000, ()),
    ("channels", 50_000, ()),
    ("libraries", 2000, ()),
    ("new_libraries", 3000, ()),
]


def soak(kymo, build, flags, *command):
    if b"__asan_init" in kymo.program.read_bytes():
        pytest.skip("a sanitizer takes memory of its own")
    run = kymo.next_run()
    under = [build("growing.c"), "under", DATA_LIMIT_MB]
    result = execute(
        [*under, kymo.program, "run", "-o", run.folder, *flags, "--", *command], cwd=kymo.folder, timeout=3600
    )
    assert result.returncode == 0, result.stderr
    assert "out of memory" not in result.stderr
    assert {"report.html", "trace.pftrace"} <= set(os.listdir(run.folder))
    assert told(result)["largest_bytes"] < MOST_IN_KYMO
    return told(result)


@pytest.mark.parametrize("times", [1, 10])
@pytest.mark.parametrize(("kind", "size", "flags"), KINDS)
def test_memory_stays_bounded(kymo, build, monkeypatch, kind, size, flags, times):
    monkeypatch.setenv("GROWING_LIBRARY", str(build("library.c", "-shared", "-fPIC", name="library.so")))
    assert soak(kymo, build, flags, build("growing.c"), kind, size * times)["peak_bytes"] < MOST_IN_PROGRAM


def test_threads_and_processes_beyond_the_bound_keep_their_sums(kymo, build):
    threads, processes = 45_000, 3000
    script = f'"$0" threads {threads}; "$0" processes {processes}; sleep 0.1'
    run = kymo.record("sh", "-c", script, build("growing.c"), timeout=3600)
    assert run.functions().named("job")["calls"] == threads + processes
    assert run.view("files", "--name", "^/missing/always")[0]["other_calls"] == processes
    assert run.view("folders", "--name", "^/missing$")[0]["other_calls"] == 2 * processes
    names = [row["process"] for row in run.functions("--per", "process", "--name", "^job$")]
    assert "(other processes)" in names
    assert len(names) < processes
    assert "sleep" in run.view("processes", "--all").names()
    assert "(other threads)" in run.health()["notes"]


@pytest.mark.parametrize("size", [30_000, 300_000])
@pytest.mark.parametrize("flags", [(), ("--python",)])
def test_memory_stays_bounded_with_ever_new_python_code(kymo, build, flags, size):
    soak(kymo, build, flags, sys.executable, PROGRAMS / "python" / "growing.py", size)
