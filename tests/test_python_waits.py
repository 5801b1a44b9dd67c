"""What Python programs wait for, in live runs with default settings. test_python_findings.py has the exact figures."""

import sys

import pytest
from harness import MS, PROGRAMS, conda_prefix, execute, line_of, wait_until
from test_python_sharing import attached, started
from test_python_stacks import on_every_build, python  # noqa: F401

SOURCE = "python/waiting.py"
SCRIPT = PROGRAMS / SOURCE
ON_EVERY_BUILD = on_every_build(quick=("own", "python=3.13"))


def at_line(rows, comment, prefix=""):
    place = (str(SCRIPT), line_of(SOURCE, comment))
    return [row for row in rows if (row[f"{prefix}file"], row[f"{prefix}line"]) == place]


@ON_EVERY_BUILD
def test_gil(kymo, python):  # noqa: F811
    run = kymo.record(python, SCRIPT, "gil", env={"PYTHON_GIL": "1"})
    rows = [row for row in at_line(run.view("gil"), "# keeps it", "holder_") if row["waiter"] != row["holder"]]
    worst = max(rows, key=lambda row: row["wait_ns"])
    assert (worst["holder"], worst["function"]) == ("keeper of the GIL", "gil")
    # One wait, and not one for each of Python's timeouts of 5 ms.
    assert worst["longest_ns"] > 50 * MS
    assert not [row for row in run.view("locks") if row["kind"] == "condition"]


def test_the_gils_own_mutex_is_no_contended_lock(kymo):
    run = kymo.record(sys.executable, SCRIPT, "short_turns")
    # It is known as the GIL's from the first wait on, and can be contended a few times before.
    assert sum(row["waits"] for row in run.view("locks") if row["kind"] == "mutex") < 100


@ON_EVERY_BUILD
def test_collections(kymo, python):  # noqa: F811
    run = kymo.record(python, SCRIPT, "collector")
    rows = run.view("gc")
    (full,), young = at_line(rows, "# collects all"), at_line(rows, "# sets off young collections")
    assert (full["function"], full["generation"], full["pauses"], full["freed"]) == ("collect", 2, 3, 15)
    assert sum(row["pauses"] for row in young) + 3 == int(run.result.stdout)
    assert young and not any(row["startup"] or row["freed"] for row in young)


@ON_EVERY_BUILD
def test_locks_queues_and_joins_have_their_waker(kymo, python):  # noqa: F811
    rows = kymo.record(python, SCRIPT, "wakers").view("waits")
    ended = [row for row in rows if row["kind"] == "semaphore" and (row["ended_by"] or "").startswith("giver")]
    # Of the four calls, one or two may not have waited, if the thread came late to them.
    assert len({row["caller"] for row in ended}) >= 2


def held_loop(run):
    return at_line([row for row in run.view("asyncio") if row["holds_loop"]], "# blocks")


@ON_EVERY_BUILD
def test_event_loop(kymo, python):  # noqa: F811
    run = kymo.record(python, SCRIPT, "loop")
    (held,) = held_loop(run)
    assert (held["task"], held["steps"], held["function"]) == ("handle", 4, "look_up")
    assert held["total_ns"] >= 240 * MS
    assert run.view("asyncio").names("task") >= {"serve", "polite"}
    assert "look_up" not in run.view("asyncio").names("task")


@pytest.mark.slow
def test_uvloop(kymo):
    run = kymo.record(conda_prefix("python=3.13", "uvloop") / "bin/python", SCRIPT, "uvloop")
    assert [(row["steps"], row["function"]) for row in held_loop(run)] == [(4, "look_up")]


@ON_EVERY_BUILD
def test_thread_names(kymo, python):  # noqa: F811
    names = kymo.record(python, SCRIPT, "names").view("threads", "--all").names()
    assert names >= {"a name of more than 15 bytes: ü", "renamed", "pool_0"}


@ON_EVERY_BUILD
def test_thread_names_on_attach(kymo, python):  # noqa: F811
    with started(python, SCRIPT, "resting") as process, attached(kymo, process, until=None) as run:
        name = "here before the attach"
        wait_until(lambda: run.capture.stat().st_size > 100 and name in run.view("threads", "--all").names())


@ON_EVERY_BUILD
def test_imports(kymo, python):  # noqa: F811
    (kymo.folder / "slow_outer.py").write_text("import time, slow_inner.part\ntime.sleep(0.1)\n")
    (kymo.folder / "slow_inner").mkdir()
    (kymo.folder / "slow_inner/part.py").write_text("import time\ntime.sleep(0.2)\n")
    rows = kymo.record(python, SCRIPT, "imports", env={"PYTHONPATH": str(kymo.folder)}).view("startup")
    outer, inner = rows.named("slow_outer"), rows.named("slow_inner")
    assert (outer["phase"], outer["total_ns"] - outer["self_ns"]) == ("import", inner["total_ns"])
    assert inner["self_ns"] > 150 * MS and outer["self_ns"] > 70 * MS


@ON_EVERY_BUILD
def test_the_program_cannot_tell(kymo, python):  # noqa: F811
    command = [python, SCRIPT, "surroundings"]
    alone = execute(command)
    assert "'show', 'fail']" in alone.stdout
    assert kymo.record(*command).result.stdout == alone.stdout


@pytest.mark.parametrize("tool", [("cProfile", "-o", "stats"), ("coverage", "run")])
def test_beside_other_tools(kymo, tool):
    run = kymo.record(conda_prefix("python=3.13", "gevent", "coverage") / "bin/python", "-m", *tool, SCRIPT, "loop")
    assert [(row["task"], row["steps"]) for row in held_loop(run)] == [("handle", 4)]
