"""Time without a core, and the cores that threads are bound to."""

import os

from timeline import MS, Timeline


def test_ready_time_is_of_the_window(generate):
    timeline = Timeline()
    ranks = timeline.ranks(2)
    helper = ranks[1].process.thread("helper")
    for thread in [*ranks, helper]:
        thread.work(400 * MS, "solve")
    ranks.barrier(1 * MS)
    for thread, ns in (ranks[1], 50 * MS), (helper, 10 * MS):
        thread.counter("thread.ready_time", {step * 100 * MS: step * ns for step in range(5)}, "ns", holds=True)
    run = generate(timeline)
    assert [row["ready_ns"] for row in run.view("ranks")] == [None, 240 * MS]
    assert run.view("threads", "--from", "0.2").named("helper")["ready_ns"] == 20 * MS


def test_threads_on_one_core(kymo, build):
    """Whatever else runs there, one of the two is ready while the other has the core."""
    core = max(os.sched_getaffinity(0))
    run = kymo.record("taskset", "-c", core, build("one_core.c", "-pthread"))
    rows = [row for row in run.view("threads") if row["cpu_ns"] > 100 * MS]
    assert [row["cpus"] for row in rows] == [str(core)] * 2
    assert sum(row["ready_ns"] for row in rows) > 100 * MS
    assert all(row["ready_ns"] < row["total_ns"] for row in rows)
