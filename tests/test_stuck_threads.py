"""kymo status of programs that are stuck in known ways, and what their runs keep of that."""

import json
import os
import re
import signal
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from harness import PROGRAMS, TIMEOUT_S, Rows, wait_until
from test_python_stacks import on_every_build, python  # noqa: F401
from test_status import status

TARGET = re.compile(r"(?:^|, )(?:thread|process) (\d+)")


@contextmanager
def running(kymo, *command, flags=()):
    run = kymo.next_run()
    run.process = kymo.start("run", "-o", run.folder, "--export", "none", *flags, "--", *command, process_group=0)
    try:
        yield run
    finally:
        with suppress(ProcessLookupError):
            os.killpg(run.process.pid, signal.SIGKILL)
        run.process.communicate(timeout=TIMEOUT_S)


def waits_of(rows):
    """By thread: its call, its object, and the names of the threads that it waits for."""
    names = {str(row["tid"]): row["thread"] for row in rows}
    return {
        row["thread"]: (
            row["call"],
            re.sub(r"^(pipe|0x).*", r"\1", row["object"] or "").rpartition("/")[2],
            *sorted(names.get(tid, "ended") for tid in TARGET.findall(row["waits_for"] or "")),
        )
        for row in rows
    }


def await_waits(kymo, operand, expected, also=lambda rows: True):
    """Threads take their time to get stuck, so it looks until they are as expected."""
    rows = Rows()

    def are_stuck():
        rows[:] = status(kymo, operand)
        return expected.items() <= waits_of(rows).items() and also(rows)

    try:
        wait_until(are_stuck)
    finally:
        assert {name: waits_of(rows).get(name) for name in expected} == expected
    return rows


LOCK_WAITS = {
    "stuck": ("pthread_join", "", "refiner"),
    "refiner": ("pthread_mutex_lock", "cell_lock", "coarsener"),
    "coarsener": ("pthread_mutex_lock", "mesh_lock", "refiner"),
    "patient": ("pthread_mutex_timedlock", "nested_lock", "nester"),
    "heir": ("pthread_mutex_lock", "orphan_lock", "ended"),
    "relocker": ("pthread_mutex_lock", "own_lock", "relocker"),
    "table writer": ("pthread_rwlock_wrlock", "table_lock", "reader 1", "reader 2"),
    "index reader": ("pthread_rwlock_rdlock", "index_lock", "index writer"),
    "upgrader": ("pthread_rwlock_wrlock", "upgraded_lock", "upgrader"),
    "consumer": ("pthread_cond_wait", "queue_lock", "producer"),
    "nester": ("pause", ""),
}


def test_holders_of_locks_are_named_and_kept_when_the_run_is_cancelled(kymo, build):
    with running(kymo, build("stuck.c"), "locks") as run:
        rows = await_waits(kymo, run.folder, LOCK_WAITS)
        assert rows.named("refiner", "thread")["stack"].endswith("pthread_mutex_lock")
        assert rows.named("heir", "thread")["waits_for"].endswith("(ended)")
        for pid in (run.process.pid, rows[0]["pid"]):
            await_waits(kymo, pid, LOCK_WAITS, lambda rows: not any(row["progressed"] for row in rows))
        run.process.terminate()
        assert run.process.wait(TIMEOUT_S) == -signal.SIGTERM
    assert kymo("status", run.folder).stdout.startswith("The run was cancelled")
    assert LOCK_WAITS.items() <= waits_of(status(kymo, run.folder)).items()
    assert list(run.folder.iterdir()) == [run.capture]
    locks = run.view("locks")
    for name in ("mesh_lock", "cell_lock", "table_lock"):
        assert sum(row["waits"] for row in locks if row["lock"] == name and row["wait_ns"]) == 1


def test_the_last_state_is_from_before_a_signal_that_is_handled(kymo, build):
    with running(kymo, build("stuck.c"), "locks", "handles") as run:
        await_waits(kymo, run.folder, LOCK_WAITS)
        run.process.terminate()
        assert run.process.wait(TIMEOUT_S) == 0
    assert kymo("status", run.folder).stdout.startswith("The run was cancelled")
    assert LOCK_WAITS.items() <= waits_of(status(kymo, run.folder)).items()


def test_locks_that_have_no_hooks_are_read_from_outside(kymo, build):
    readers_unknown = {name: LOCK_WAITS[name][:2] for name in ("table writer", "upgrader")}
    with running(kymo, build("stuck.c"), "locks", flags=["--locks", "off"]) as run:
        await_waits(kymo, run.folder, {**LOCK_WAITS, **readers_unknown})


def test_a_recorder_that_does_not_answer_is_named(kymo, build):
    with running(kymo, build("stuck.c"), "locks") as run:
        await_waits(kymo, run.folder, LOCK_WAITS)
        (recorder,) = {
            int(link.parts[2]) for link in Path("/proc").glob("[0-9]*/fd/*") if leads_to(link, run.capture)
        } - {run.process.pid}
        os.kill(recorder, signal.SIGKILL)
        result = kymo("status", run.folder, "--format", "json")
    assert f"no answer from {os.uname().nodename}" in result.stderr
    rows = json.loads(result.stdout)
    assert LOCK_WAITS.items() <= waits_of(rows).items() and all(row["stale"] for row in rows)


def leads_to(link, path):
    with suppress(OSError):
        return link.readlink() == path


@pytest.mark.parametrize("frequency", [100, 0])
def test_a_barrier_waits_for_a_thread_that_spins(kymo, build, frequency):
    expected = {name: ("pthread_barrier_wait", "round_end", "late") for name in ("early 1", "early 2")}
    with running(kymo, build("stuck.c"), "barrier", flags=["-f", frequency]) as run:
        rows = await_waits(kymo, run.folder, expected, lambda rows: (rows[0]["stack"] or "").endswith("spin"))
        assert (rows[0]["thread"], rows[0]["state"], rows[0]["since_ns"]) == ("late", "running", None)


def test_waits_across_processes(kymo, build):
    expected = {
        "stuck": ("waitpid", "", "child"),
        "child": ("write", "pipe", "stuck"),
        "drainer": ("read", "pipe", "child"),
        "fifo reader": ("read", "fifo", "child"),
        "file locker": ("flock", "locked", "child"),
        "sharer": ("pthread_mutex_lock", "0x", "child"),
    }
    with running(kymo, build("stuck.c"), "processes") as run:
        await_waits(kymo, run.folder, expected)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("construct", ["lock", "critical"])
def test_openmp_locks_and_barriers(kymo, build, compiler, construct, monkeypatch):
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")

    def are_known(rows):
        waits = {name: (call, *rest[1:]) for name, (call, *rest) in waits_of(rows).items()}
        absent = ("omp barrier", "holder", "wanter")
        return waits == {"first": absent, "last": absent, "wanter": ("omp lock", "holder"), "holder": ("pause",)}

    with running(kymo, build("stuck_team.c", "-fopenmp", compiler=compiler), construct) as run:
        await_waits(kymo, run.folder, {}, are_known)


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_unfinished_wait_for_an_openmp_lock_counts(kymo, build, compiler, monkeypatch):
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")
    with running(kymo, build("stuck_team.c", "-fopenmp", compiler=compiler), "lock") as run:
        await_waits(kymo, run.folder, {}, lambda rows: any(row["call"] == "omp lock" for row in rows))
        wait_until(lambda: "hang:" in kymo("status", run.folder).stdout)
        run.process.terminate()
        run.process.wait(TIMEOUT_S)
    assert any(row["kind"] == "omp lock" and row["unfinished_ns"] for row in run.view("waits"))
    assert any(row["lock"] == "grid_lock" and row["wait_ns"] for row in run.view("locks"))


@on_every_build(quick=("own", "python=3.13"))
def test_holders_of_pythons_locks(kymo, python):  # noqa: F811
    expected = {
        "load_shard": ("Lock.acquire", "cache_lock", "prefetch"),
        "left": ("Lock.acquire", "right_lock", "right"),
        "right": ("Lock.acquire", "left_lock", "left"),
        "relock": ("Lock.acquire", "own_lock", "relock"),
        "patient": ("RLock.acquire", "state_lock", "keeper"),
        "load": ("Lock.acquire", "self.lock", "save"),
        "consume": ("Condition.wait", ""),
        Path(python).name: ("Thread.join", "", "load_shard"),
    }
    with running(kymo, python, PROGRAMS / "python" / "stuck.py") as run:
        rows = await_waits(kymo, run.folder, expected, lambda rows: all(row["site"] for row in rows))
    assert re.fullmatch(r"load_shard \(stuck.py:\d+\)", rows.named("load_shard", "thread")["site"])


@on_every_build(quick=("own",))
def test_the_holder_of_the_gil(kymo, python):  # noqa: F811
    if "freethreading" in str(python):
        pytest.skip("it has no GIL")
    with running(kymo, python, PROGRAMS / "python" / "stuck.py", "gil") as run:
        await_waits(kymo, run.folder, {"count": ("take_gil", "the GIL", Path(python).name)})
