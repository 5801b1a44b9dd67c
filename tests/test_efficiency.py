"""The POP metrics, on generated runs whose figures are worked out by hand."""

import pytest
from timeline import MS, Timeline
from timeline.teams import Team

OVERALL = (
    "parallel_efficiency",
    "load_balance",
    "communication_efficiency",
    "serialization_efficiency",
    "transfer_efficiency",
)
OPENMP = (
    "openmp_parallel_efficiency",
    "openmp_serial_efficiency",
    "openmp_load_balance",
    "openmp_scheduling_efficiency",
)


def figures(run, names, *options):
    values = {row["name"]: row["value"] for row in run.view("efficiency", *options)}
    return [values[name] for name in names]


def exactly(*values):
    return pytest.approx(values, abs=1e-4)


def job(steps, count=2):
    """Start-up and the end take long, and count for nothing."""
    timeline = Timeline()
    ranks = timeline.ranks(count)
    ranks[1].work(30 * MS, "load")
    ranks.init(200 * MS)
    steps(ranks)
    ranks.finalize(70 * MS)
    return timeline


def skewed(ranks):
    for _ in range(4):
        ranks[0].work(40 * MS, "solve")
        ranks[1].work(20 * MS, "solve")
        ranks.collective("MPI_Allreduce", 10 * MS)


def test_unequal_ranks(generate):
    run = generate(job(skewed))
    assert figures(run, OVERALL) == exactly(0.6, 0.75, 0.8, 1, 0.8)
    assert figures(run, OVERALL, "--from", "0.280", "--to", "0.380") == exactly(0.6, 0.75, 0.8, 1, 0.8)
    assert [row["name"] for row in run.view("efficiency")] == list(OVERALL)


def test_ranks_that_take_turns(generate):
    def chain(ranks):
        for rank, following in zip(ranks, [*ranks[1:], None]):
            rank.work(20 * MS, "sweep")
            if following:
                rank.send(following, 0)
                following.recv(rank, 10 * MS)

    assert figures(generate(job(chain, count=3)), OVERALL) == exactly(0.25, 1, 0.25, 1 / 3, 0.75)


def test_on_an_ideal_network_another_rank_is_last(generate):
    def steps(ranks):
        ranks[0].send(ranks[1], 0)
        ranks[1].recv(ranks[0], 60 * MS)
        ranks[0].work(50 * MS, "solve")
        ranks[1].work(20 * MS, "solve")
        ranks.barrier(0)
        ranks[1].work(20 * MS, "solve")

    assert figures(generate(job(steps)), OVERALL) == exactly(0.45, 0.9, 0.5, 5 / 7, 0.7)


def test_polling_is_not_useful(generate):
    def steps(ranks):
        ranks[0].work(100 * MS, "mesh")
        ranks[0].send(ranks[1], 0)
        request = ranks[1].irecv(ranks[0])
        ranks[1].work(20 * MS, "solve")
        ranks[1].poll(request, 0)

    assert figures(generate(job(steps)), OVERALL) == exactly(0.6, 0.6, 1, 1, 1)


def test_without_events_there_is_no_ideal_time(generate):
    assert figures(generate(job(skewed), summary_only=True), OVERALL[1:])[2:] == [None, None]


def test_openmp(generate):
    timeline = Timeline()
    main = timeline.process().main
    team = Team(main, 2)
    main.work(20 * MS, "assemble")
    with team.parallel("smooth"):
        team[0].work(40 * MS)
        team[1].work(10 * MS)
        team.barrier()
        team[0].work(20 * MS)
        team[1].work(40 * MS)
    run = generate(timeline)
    assert figures(run, OVERALL) == exactly(0.65, 65 / 80, 0.8, 0.8, 1)
    assert figures(run, OPENMP) == exactly(0.65, 0.9, 130 / 140, 140 / 180)
    assert figures(run, OPENMP, "--to", "0.05") == [None] * 4


def test_both(generate):
    def steps(ranks):
        for rank, ns in zip(ranks, (80 * MS, 40 * MS)):
            team = Team(rank, 2)
            with team.parallel("smooth"):
                team[0].work(ns)
                team[1].work(ns // 2)
        ranks.barrier(20 * MS)

    run = generate(job(steps))
    assert figures(run, OVERALL) == exactly(0.45, 45 / 80, 0.8, 1, 0.8)
    mpi = ("mpi_parallel_efficiency", "mpi_load_balance", "mpi_communication_efficiency")
    assert figures(run, mpi) == exactly(0.6, 0.75, 0.8)
    assert figures(run, OPENMP) == exactly(0.75, 1, 0.75, 1)


def test_devices(generate):
    timeline = Timeline()
    process = timeline.process()
    first, second = process.queue(device="GPU 0"), process.queue(device="GPU 1")
    process.main.work(50 * MS, "prepare")
    process.main.launch(first, "host to device", 10 * MS, size=4096)
    process.main.launch(first, "gemm", 40 * MS)
    process.main.launch(second, "gemm", 20 * MS)
    process.main.synchronize(first)
    names = [f"gpu_{name}" for name in (*OVERALL[:3], "orchestration_efficiency")]
    assert figures(generate(timeline), names) == exactly(0.3, 0.75, 0.8, 0.5)


def test_only_parallel_runs_have_it_in_their_summary(generate):
    run = generate(job(skewed))
    assert "load_balance" in run.kymo("report", run.folder).stdout
    timeline = Timeline()
    timeline.process().main.work(10 * MS, "solve")
    run = generate(timeline)
    assert run.view("efficiency") == []
    assert "efficiency" not in run.kymo("report", run.folder).stdout
