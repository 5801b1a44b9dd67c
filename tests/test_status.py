"""kymo status: on generated snapshots, and on programs that are stuck in known ways."""

import csv
import json
import re

from harness import Rows, assert_refused
from timeline import S, Timeline, line, mpi_function
from timeline.snapshots import Snapshot, stuck_job

LEAST_COLUMNS = {"host", "rank", "pid", "tid", "thread", "state", "call", "since_ns", "waits_for", "stack"}


def status(kymo, *operands):
    result = kymo("status", *operands, "--format", "json")
    return Rows(json.loads(result.stdout) if result.returncode == 0 else [])


def titles(text):
    return [title for title in text.splitlines()[1:] if title and not title.startswith(" ")]


def test_ranks_with_one_stack_are_a_group_and_the_odd_come_first(kymo, generate):
    text = kymo("status", generate(stuck_job()).folder).stdout
    assert text.startswith("The run was cancelled. Before the signal, 60.0 s into the recording: 17 threads in 8 ranks")
    assert [re.sub(r"\b1\d\d\b", "N", title) for title in titles(text)] == [
        "thread N (prefetch) of rank 5 (pid N) on node00001: sleeping for 50.0 s in read() of /data/x",
        "rank 5 (pid N) on node00001: waiting for 45.0 s in pthread_mutex_lock() of cache_lock",
        "ranks 0-4,6-7: spinning for 40.0 s in MPI_Allreduce",
        "8 threads (progress) of ranks 0-7: sleeping for 59.0 s in epoll_wait()",
        "hang: rank 5",
    ]
    assert "    waits for rank 5\n      MPI_Allreduce\n      step (solver.c:40)\n      main\n" in text


def test_programs_get_a_row_for_each_thread(kymo, generate):
    run = generate(stuck_job())
    rows = status(kymo, run.folder)
    assert len(rows) == 17 and set(rows[0]) >= LEAST_COLUMNS
    holder, odd, other = rows[:3]
    assert (odd["rank"], odd["state"], odd["since_ns"], odd["object"]) == (5, "waiting", 45 * S, "cache_lock")
    assert odd["waits_for"] == f"thread {holder['tid']} (prefetch)"
    assert (odd["site"], odd["stack"]) == ("load_shard (loader.c:88)", "main;load_shard;pthread_mutex_lock")
    assert (other["host"], other["rank"], other["stack"]) == ("node00000", 0, "main;step;MPI_Allreduce")
    as_csv = list(csv.DictReader(kymo("status", run.folder, "--format", "csv").stdout.splitlines()))
    assert [int(row["tid"]) for row in as_csv] == [row["tid"] for row in rows]
    assert kymo("merge", run.folder, "-o", "merged.kymo").returncode == 0
    assert status(kymo, "merged.kymo") == rows


def test_calls_from_different_lines_are_different_groups(kymo, generate):
    timeline = Timeline()
    ranks = timeline.ranks(5)
    last = Snapshot(timeline, 9 * S)
    for number, rank in enumerate(ranks):
        frames = [line("exchange", "halo.c", 12 if number == 3 else 20), mpi_function("MPI_Recv")]
        last.spins(rank, "mpi", "MPI_Recv", 1 * S, frames, waits_for=[range((number + 1) % 5, (number + 1) % 5 + 1)])
    text = kymo("status", generate(timeline).folder).stdout
    assert [title.split(":")[0] for title in titles(text)] == ["rank 3 (pid 103)", "ranks 0-2,4"]
    assert "waits for rank 1 [rank 0; the others differ]" in text


def test_names_stay_text(kymo, generate):
    timeline = Timeline()
    main = timeline.process("=evil\033[2J").main
    Snapshot(timeline, 2 * S).sleeps(main, "storage", "read", 1 * S, ["\033[31m"], object="/data/\033]0;x\a")
    folder = generate(timeline).folder
    assert "\033" not in kymo("status", folder).stdout
    assert ",'=evil" in kymo("status", folder, "--format", "csv").stdout


def test_bad_operands_are_refused(kymo):
    assert_refused(kymo("status"), 1, "no run under kymo-output")
    assert_refused(kymo("status", "nowhere"), 1, "nowhere")
    assert_refused(kymo("status", 2**22 + 1), 1, "no process")
    assert_refused(kymo("status", "a", "b"), 2, "one run")
    assert_refused(kymo("status", ".", "--format", "xml"), 2, "xml")


def test_a_short_run_has_ended(kymo):
    assert kymo("run", "--export", "none", "--", "true").returncode == 0
    assert kymo("status").stdout.startswith("The run has ended")
    assert status(kymo).names("thread") == {"true"}
    (folder,) = (kymo.folder / "kymo-output").glob("true-*")
    assert [path.suffix for path in folder.iterdir()] == [".kymo"]


def test_threads_that_are_stuck_are_not_parked(generate):
    timeline = Timeline()
    process = timeline.process()
    process.main.work(10 * S, "main")
    waiter, holder, idle = (process.thread(name) for name in ("waiter", "holder", "idle"))
    for thread, kind in ((waiter, "semaphore"), (holder, "storage"), (idle, "condition")):
        thread.wait_as(kind, 10 * S)
    last = Snapshot(timeline, 10 * S, cancelled=True)
    last.sleeps(waiter, "mutex", "Lock.acquire", 1, waits_for=[holder])
    last.sleeps(holder, "storage", "read", 1)
    last.sleeps(idle, "condition", "pthread_cond_wait", 1)
    assert {row["name"] for row in generate(timeline).view("threads") if row["parked"]} == {"idle"}


def test_call_of_mpi_that_no_hook_saw_begin(kymo, generate):
    timeline = Timeline()
    inside, outside = timeline.ranks(2)
    last = Snapshot(timeline, 10 * S, cancelled=True)
    last.runs(inside, "main", mpi_function("MPI_Recv"), "opal_progress")
    last.runs(outside, "main", "solve")
    rows = status(kymo, generate(timeline).folder)
    found = {row["rank"]: (row["state"], row["call"] or None) for row in rows}
    assert found == {0: ("spinning", "MPI_Recv"), 1: ("running", None)}
