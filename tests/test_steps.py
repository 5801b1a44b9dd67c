"""The view `steps` and the finding `slow_steps`, on generated runs."""

import pytest
from harness import assert_refused
from timeline import MS, Timeline


def figures(run, *options):
    return [(row["step"], row["duration_ns"] / MS, row["cause"]) for row in run.view("steps", *options)]


def slow_steps(run):
    return [row for row in run.view("findings") if row["kind"] == "slow_steps"]


def training(slow=(), extra=lambda main: main.work(40 * MS, "evaluate")):
    """Two epochs of ten steps, each with two phases."""
    timeline = Timeline()
    main = timeline.process().main
    with main.inside("train"):
        for epoch in range(2):
            with main.region("epoch"):
                for step in range(10 * epoch + 1, 10 * epoch + 11):
                    with main.region("batch"):
                        with main.region("forward"):
                            main.work(4 * MS, "predict")
                        main.work(6 * MS, "descend")
                        if step in slow:
                            extra(main)
    return timeline


def test_the_region_that_repeats(generate):
    run = generate(training(slow={5, 10, 15, 20}))
    assert figures(run) == [(step, 10, None) if step % 5 else (step, 50, "evaluate") for step in range(1, 21)]
    assert [row["start_ns"] for row in run.view("steps")[4:6]] == [40 * MS, 90 * MS]
    assert run.view("findings")[0]["kind"] == "slow_steps"
    (finding,) = slow_steps(run)
    assert (finding["subject"], finding["cost_ns"]) == ("evaluate", 160 * MS)
    assert finding["message"].startswith(
        "One step in every 5 took 50.0 ms on average, where a usual one takes 10.0 ms."
    )


def test_the_cause_is_the_innermost_function_that_explains_enough(generate):
    def scattered(main):
        with main.inside("rebalance"):
            for part in ("count", "sort", "move", "index"):
                main.work(10 * MS, part)

    assert slow_steps(generate(training({3, 8, 17}, scattered)))[0]["subject"] == "rebalance"


def test_a_function_that_only_takes_longer(generate):
    (finding,) = slow_steps(generate(training({3, 8, 17}, lambda main: main.work(50 * MS, "descend"))))
    assert (finding["subject"], finding["cost_ns"]) == ("descend", 150 * MS)
    assert finding["message"].startswith("3 of 20 steps")


@pytest.mark.parametrize(
    "timeline",
    [
        training(),
        training({1}, lambda main: main.work(300 * MS, "warm_up")),
        training({4, 9}, lambda main: main.skip(90 * MS)),
    ],
    ids=["even", "warming up", "without a core"],
)
def test_no_alarm(generate, timeline):
    assert slow_steps(generate(timeline)) == []


def test_a_slower_machine_is_no_cause(generate):
    def all_again(main):
        main.work(4 * MS, "predict")
        main.work(6 * MS, "descend")

    slow = set(range(5, 13))
    assert slow_steps(generate(training(slow, all_again))) == []
    assert slow_steps(generate(training(slow, lambda main: main.work(10 * MS, "descend"))))[0]["subject"] == "descend"


def test_choosing_the_marker(kymo, generate):
    run = generate(training(slow={15}))
    assert figures(run, "--steps", "epoch") == [(1, 100, None), (2, 140, None)]
    assert_refused(kymo("report", run.folder, "--view", "steps", "--steps", "epock"), 2, "epock")


def test_a_time_range_keeps_whole_steps(generate):
    assert [row["start_ns"] / MS for row in generate(training()).view("steps", "--from", "0.015", "--to", "0.065")] == [
        20,
        30,
        40,
        50,
    ]


def test_progress_points_come_before_regions(generate):
    timeline = Timeline()
    main = timeline.process().main
    for length in (5, 10, 10, 30, 10, 10):
        with main.region("solve"):
            main.work(length * MS, "relax")
        main.progress("rows")
    run = generate(timeline)
    assert figures(run) == [(1, 10, None), (2, 10, None), (3, 30, "relax"), (4, 10, None), (5, 10, None)]
    assert {row["marker"] for row in run.view("steps")} == {"rows"}


def test_rounds_of_collectives_and_the_rank_that_held_them_up(generate):
    """Each round has two reductions. The delay reaches rank 0 through rank 1."""
    timeline = Timeline()
    ranks = timeline.ranks(3)
    for step in range(25):
        if step and step % 6 == 0:
            ranks[2].work(60 * MS, "write_restart")
        for source in (2, 1):
            ranks[source].send(ranks[source - 1], 0)
            ranks[source - 1].recv(ranks[source], 0)
        for length in (9, 1):
            for rank in ranks:
                rank.work(length * MS, "multiply")
            ranks.collective("MPI_Allreduce", 0)
    rows = generate(timeline).view("steps")
    assert [(row["duration_ns"] / MS, row["late_rank"], row["cause"]) for row in rows] == [
        (10, None, None) if step % 6 else (70, 2, "write_restart") for step in range(1, 25)
    ]


def test_a_burst_of_collectives_is_no_row_of_steps(generate):
    timeline = Timeline()
    ranks = timeline.ranks(2)
    for _ in range(200):
        ranks.collective("MPI_Allreduce", 2000)
    assert generate(timeline).view("steps") == []


def test_very_many_steps_are_joined(generate):
    timeline = Timeline(sampling_period=0)
    main = timeline.process().main
    with timeline.repeat(250_000, 1000), main.region("step"):
        main.work(1000)
    rows = generate(timeline).view("steps", "--top", "3")
    assert [(row["step"], row["steps"], row["duration_ns"]) for row in rows] == [
        (1, 4, 4000),
        (5, 4, 4000),
        (9, 4, 4000),
    ]
