"""Findings about ranks, on generated runs."""

import pytest
from diagnoses import alarms, first, found, preempted
from timeline import MS, US, Frame, Timeline
from timeline.ring import ring

STEPS = 20


def steps(loads, count=2):
    """`loads(step, rank)` gives a step's phases, each a function and its time in ms. A barrier follows each."""
    timeline = Timeline()
    ranks = timeline.ranks(count)
    for step in range(STEPS):
        for phase in zip(*(loads(step, rank.rank) for rank in ranks)):
            for rank, (function, ms) in zip(ranks, phase):
                rank.work(ms * MS, function)
            ranks.barrier(0)
    return timeline


@pytest.mark.parametrize("summary_only", [False, True])
def test_late_rank(generate, summary_only):
    run = generate(steps(lambda _, rank: [("solve", 50 if rank == 2 else 10)], 4), summary_only=summary_only)
    assert alarms(run) == [("late_rank", "solve", 600)]
    assert first(run)["subject"] == "rank 2"
    assert "It spent 1.00 s in solve, and they 200 ms." in first(run)["message"]


def test_even_ranks(generate):
    assert found(generate(steps(lambda *_: [("solve", 20)]))) == [("hot_function", "solve", 400)]


@pytest.mark.parametrize(("late_us", "is_late"), [(0, False), (150, False), (170, True), (1000, True)])
def test_a_tenth_of_the_time_must_be_at_stake(generate, late_us, is_late):
    """Four ranks take 1,000 steps of 1.2 ms, without samples."""
    run = generate(ring(nodes=1, ranks_per_node=4, steps=1000, late=late_us * US))
    assert alarms(run) == ([("late_rank", None, 0.75 * late_us)] if is_late else [])


def test_the_users_line_is_named_and_not_libm(generate):
    timeline = Timeline()
    ranks = timeline.ranks(2)
    ranks[1].work(400 * MS, Frame("radiation", file="/src/sky.c", line=17), Frame("sin", "/opt/env/lib/libm.so.6"))
    ranks.barrier(0)
    finding = first(generate(timeline))
    assert (finding["function"], finding["file"], finding["line"]) == ("radiation", "/src/sky.c", 17)
    assert "radiation (mostly inside sin), which no other rank runs" in finding["message"]


def test_delay_is_traced_through_neighbours(generate):
    timeline = Timeline()
    ranks = timeline.ranks(5)
    for _ in range(STEPS):
        for rank in ranks:
            rank.work(10 * MS, "stencil")
        ranks[4].work(30 * MS, "physics")
        for place in range(4, 0, -1):
            ranks[place].send(ranks[place - 1], 0)
            ranks[place - 1].recv(ranks[place], 0)
    run = generate(timeline)
    assert (first(run)["subject"], alarms(run)) == ("rank 4", [("late_rank", "physics", 480)])


@pytest.mark.parametrize("period", [1, STEPS // 2])
def test_lateness_that_moves(generate, period):
    run = generate(steps(lambda step, rank: [("push", 40 if step // period % 2 == rank else 4)]))
    assert alarms(run) == [("rank_imbalance", "push", 360)]


def test_phases_that_cancel_out(generate):
    run = generate(steps(lambda _, rank: [("chemistry", 22 * (1 - rank)), ("pack", 20 * rank)]))
    assert alarms(run) == [("rank_imbalance", "chemistry", 420)]


@pytest.mark.parametrize("receives_first", [True, False])
def test_chain(generate, receives_first):
    timeline = Timeline()
    ranks = timeline.ranks(4)
    for _ in range(STEPS):
        for place, rank in enumerate(ranks):
            rank.work(0 if receives_first else 20 * MS, "sweep")
            if place:
                rank.recv(ranks[place - 1], 0)
            rank.work(20 * MS if receives_first else 0, "sweep")
            if place < 3:
                rank.send(ranks[place + 1], 0)
        ranks.barrier(0)
    assert alarms(generate(timeline)) == ([("serialized_ranks", "sweep", 1200)] if receives_first else [])


@pytest.mark.parametrize("prepare_ms", [0, 20])
def test_master(generate, prepare_ms):
    timeline = Timeline()
    master, *workers = timeline.ranks(4)
    for _ in range(STEPS):
        for worker in workers:
            worker.send(master, 0)
            master.recv(worker, 0)
            master.work(prepare_ms * MS, "prepare_task")
            master.send(worker, 0)
            worker.recv(master, 0)
            worker.work(25 * MS, "run_task")
    assert alarms(generate(timeline)) == ([("late_rank", "prepare_task", 705)] if prepare_ms else [])


def test_a_busy_machine_is_no_imbalance(generate):
    timeline = Timeline()
    ranks = timeline.ranks(2)
    for _ in range(STEPS):
        ranks[0].work(20 * MS, "solve")
        preempted(ranks[1], 20 * MS, "solve")
        ranks.barrier(0)
    assert alarms(generate(timeline)) == []


def test_a_rank_that_seldom_has_its_core(generate):
    timeline = Timeline()
    ranks = timeline.ranks(2)
    ranks[0].work(100 * MS, "solve")
    for _ in range(100):
        ranks[1].skip(3 * MS)
        ranks[1].work(1 * MS, "solve")
    ranks.barrier(0)
    run = generate(timeline)
    assert alarms(run) == [("late_rank", None, 300)]
    assert "another process on its core" in first(run)["advice"]
    # By the kernel's count it had half of its core, and ran between the samples.
    ranks[1].counter("thread.ready_time", {400 * MS: 200 * MS}, "ns", holds=True)
    assert alarms(generate(timeline)) == []


@pytest.mark.parametrize(
    ("transfer_ms", "size", "advice"), [(1, 8, None), (10, 8, "Combine"), (10, 1 << 20, "overlap")]
)
def test_communication(generate, transfer_ms, size, advice):
    timeline = Timeline()
    ranks = timeline.ranks(2)
    with ranks[0].inside("exchange"), ranks[1].inside("exchange"):
        for _ in range(STEPS):
            for rank in ranks:
                rank.work(10 * MS, "solve")
            ranks.collective("MPI_Allreduce", transfer_ms * MS, size=size)
    run = generate(timeline)
    assert alarms(run) == ([("communication", "exchange", 200)] if advice else [])
    if advice:
        assert first(run)["subject"] == "MPI_Allreduce"
        assert advice in first(run)["advice"]
