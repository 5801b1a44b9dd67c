"""A call that is open at an edge of a recorded window counts with the part that lies inside."""

import json

import pytest
from harness import need
from mpi import by_call
from timeline import MS, S, Timeline


def window(track, *edges):
    for i, ns in enumerate(edges):
        track.switch(ns, on=i % 2)
    track.node.facts["ever_stopped"] = 2  # with the calls that were open


def totals(run):
    return {row["name"]: (row["calls"], row["total_ns"]) for row in run.functions() if row["calls"] is not None}


@pytest.mark.parametrize("options", [{}, {"summary_only": True}, {"shuffle": 1}], ids=str)
@pytest.mark.parametrize("stopped", ["node", "process", "thread"])
def test_open_calls_count_with_their_part_inside(generate, stopped, options):
    timeline = Timeline(sampling_period=None)
    main = timeline.process().main
    window(main if stopped == "thread" else getattr(main, stopped), 0, 300 * MS, 900 * MS, 1100 * MS, 1150 * MS)
    main.skip(1 * MS)
    with main.call("main"), main.region("outer"), main.python("train"):
        with main.call("before"):
            main.skip_to(100 * MS)
        for end in (600 * MS, 1 * S, 1200 * MS):
            with main.region("epoch"), main.call("nap"):
                main.skip_to(end)
        with main.region("after"):
            main.skip_to(2 * S)
    run = generate(timeline, **options)
    # A call that was made in a pause has its time inside, but is not counted.
    throughout, in_turn = (0, 650 * MS), (1, 650 * MS)
    assert totals(run) == {
        "main": throughout,
        "outer": throughout,
        "train": throughout,
        "epoch": in_turn,
        "nap": in_turn,
    }
    assert run.paths()["main", "outer", "train", "epoch", "nap"]["max_ns"] == 300 * MS
    if not options:
        sql = "select duration_ns from slices where name = 'epoch' order by start_ns"
        rows = json.loads(run.kymo("query", run.folder, sql, "--format", "json").stdout)
        assert [row["duration_ns"] for row in rows] == [300 * MS, 300 * MS, 50 * MS]


def late_rank(way, is_partner_kept=True):
    """Rank 1 waits for rank 0 all the time, in two calls of a second each."""
    timeline = Timeline(sampling_period=None)
    ranks = late, early = timeline.ranks(2)
    window(late.node, 0, 800 * MS, 1700 * MS)
    early.skip(1 * MS)
    for second in (1, 2):
        late.skip_to(second * S)
        kept = len(late.events)
        if way == "barrier":
            ranks.barrier(0)
        else:
            late.send(early, 0)
            early.recv(late, 0)
    if not is_partner_kept:
        del late.events[kept:]
    return timeline


@pytest.mark.parametrize("way", ["barrier", "message"])
def test_waits_across_both_edges(generate, way):
    run = generate(late_rank(way))
    late, early = run.view("ranks")
    assert (early["wait_ns"], early["wait_share_pct"], early["late_rank"]) == (900 * MS, 100, 0)
    assert (late["wait_ns"], late["caused_wait_ns"], late["calls"]) == (0, 900 * MS, 1)
    assert [row["transfers"] for row in run.view("traffic")] == ([1] if way == "message" else [])
    (alone,) = run.view("ranks", "--process", str(late["pid"]))
    assert alone["caused_wait_ns"] == 900 * MS


@pytest.mark.parametrize("way", ["barrier", "message"])
def test_a_wait_for_a_call_that_was_not_kept_is_unknown(generate, way):
    run = generate(late_rank(way, is_partner_kept=False))
    late, early = run.view("ranks")
    assert (early["total_ns"], early["wait_ns"], early["wait_share_pct"]) == (900 * MS, None, None)
    assert late["caused_wait_ns"] is None
    assert run.view("ranks", "--to", "1")[1]["wait_ns"] == 200 * MS


def test_a_message_sent_before_the_window_was_not_waited_for(generate):
    timeline = Timeline(sampling_period=None)
    sender, receiver = timeline.ranks(2)
    window(sender.node, 0, 1 * S)
    sender.send(receiver, 1 * MS)
    sender.events.clear()
    receiver.skip_to(900 * MS)
    receiver.recv(sender, 600 * MS)
    (row,) = generate(timeline).view("ranks")
    assert (row["total_ns"], row["wait_ns"]) == (500 * MS, 0)


def test_a_call_that_never_returns_is_not_free_of_waiting(generate):
    timeline = Timeline(sampling_period=None)
    ranks = late, early = timeline.ranks(2)
    late.skip(1 * S)
    ranks.barrier(0)
    late.events.clear()
    early.events.pop()
    (row,) = generate(timeline).view("ranks")
    assert (row["total_ns"], row["wait_ns"]) == (1 * S, None)


NATIVE = """#include <unistd.h>
#include <kymo/user.h>
#define APART __attribute__((noinline))
volatile long sum;
APART void busy(void) { sum++; }
APART void nap(void) { kymo_region_begin("rest"); %s; kymo_region_end("rest"); }
int main(void) { for (int i = 0; i < 200000; i++) busy(); nap(); return 0; }
"""


def native(kymo, build, body):
    (kymo.folder / "app.c").write_text(NATIVE % body)
    return build(kymo.folder / "app.c")


def test_native_calls_that_are_open_at_kymo_start(kymo, build):
    run = kymo.trace(native(kymo, build, "kymo_start(); busy()"), flags=["--start-stopped"])
    rows = [run.functions().named(name) for name in ("main", "nap", "rest", "busy")]
    assert [(row["calls"], row["total_ns"] > 0) for row in rows[:3]] == [(0, True)] * 3
    assert rows[3]["calls"] == 1
    assert ("main", "nap", "rest", "busy") in {path[-4:] for path in run.paths()}


def test_calls_that_end_in_a_pause_are_not_stored(kymo, build):
    run = kymo.trace(native(kymo, build, "busy()"), flags=["--start-stopped"])
    assert run.health()["events"] < 4000  # of 400,000
    assert not run.functions().calls()


def test_a_thread_that_sleeps_through_the_window(kymo):
    need("/usr/bin/python3")
    (kymo.folder / "job.py").write_text("""import kymo, time
def train():
    with kymo.region("epoch"): time.sleep(1.5)
def late(): pass
train()
late()
""")
    run = kymo.record("/usr/bin/python3", "job.py", flags=["--python", "--delay", "0.3", "--duration", "0.7"])
    rows = run.functions()
    assert rows.named("train")["calls"] == rows.named("epoch")["calls"] == 0
    assert 0 < rows.named("epoch")["total_ns"] <= rows.named("train")["total_ns"] < 1400 * MS
    assert "late" not in rows.names()


def test_a_live_wait_for_a_rank_that_has_just_stopped(mpi, build):
    (mpi.kymo.folder / "late.c").write_text("""#include <mpi.h>
#include <unistd.h>
#include <kymo/user.h>
int main(int count, char **words) {
    int rank;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (!rank) { kymo_stop(); usleep(500000); }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
}""")
    run = mpi.record(build(mpi.kymo.folder / "late.c", compiler=f"mpicc.{mpi.family}"))
    rows = by_call(run)
    assert (rows[0, "MPI_Barrier"]["calls"], rows[1, "MPI_Barrier"]["calls"]) == (1, 2)
    assert rows[1, "MPI_Barrier"]["late_rank"] == 0
