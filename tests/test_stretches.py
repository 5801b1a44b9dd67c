"""Runs of which only stretches are kept or read, generated so that the right answers are known."""

import pytest
from diagnoses import DESCRIPTIONS, meet
from timeline import MS, US, S, Timeline
from timeline.python import collect, own
from timeline.ring import ring

STEPS = 4000


def late_rank(nodes=1):
    timeline = Timeline()
    for _ in range(nodes):
        timeline.node()
    ranks = timeline.ranks(4)
    with timeline.repeat(STEPS, every=6 * MS):
        for rank in ranks:
            rank.work((5 if rank.rank == 2 else 1) * MS, "solve")
        ranks.barrier(1 * MS)
    return timeline


def late_on_two_nodes():
    return late_rank(nodes=2)


def turns():
    timeline = Timeline()
    ranks = timeline.ranks(2)
    with timeline.repeat(STEPS, every=10 * MS):
        for late in ranks:
            for rank in ranks:
                rank.work((5 if rank is late else 1) * MS, "push")
            ranks.barrier(0)
    return timeline


def chain():
    timeline = Timeline()
    ranks = timeline.ranks(4)
    with timeline.repeat(STEPS, every=8 * MS):
        for place, rank in enumerate(ranks):
            if place:
                rank.recv(ranks[place - 1], 0)
            rank.work(2 * MS, "sweep")
            if place < 3:
                rank.send(ranks[place + 1], 0)
        ranks.barrier(0)
    return timeline


def reductions():
    timeline = Timeline()
    ranks = timeline.ranks(2)
    with timeline.repeat(STEPS, every=4 * MS):
        for rank in ranks:
            rank.work(1 * MS, "dot")
        ranks.collective("MPI_Allreduce", 3 * MS, size=8)
    return timeline


def late_thread():
    timeline = Timeline()
    main = timeline.process().main
    threads = [main.start_thread("worker") for _ in range(3)]
    with timeline.repeat(STEPS, every=6 * MS):
        for place, thread in enumerate(threads):
            thread.work((6 if place == 0 else 1) * MS, "refine")
        meet(threads)
    for thread in threads:
        main.join(thread)
    return timeline


def even_ranks():
    timeline = Timeline()
    ranks = timeline.ranks(2)
    with timeline.repeat(STEPS, every=5 * MS):
        for rank in ranks:
            rank.work(5 * MS, "solve")
        ranks.barrier(0)
    return timeline


def collector():
    timeline = Timeline()
    main = timeline.process("python").main
    with timeline.repeat(STEPS, every=7 * MS):
        main.work(3 * MS, own("build"))
        collect(main, 4 * MS, own("build"), generation=2)
    return timeline


def bytes_of(run):
    return sum(path.stat().st_size for path in run.folder.glob("*.kymo"))


def thinned(generate, timeline, share, **options):
    """The whole run, and one with a budget of that share of what its events take, which it must keep to."""

    def within(budget):
        for node in timeline.nodes:
            node.detail_budget = budget // len(timeline.nodes)
        return generate(timeline, **options)

    whole, empty_bytes = within(1 << 40), bytes_of(within(len(timeline.nodes)))
    budget = int(share * (bytes_of(whole) - empty_bytes))
    run = within(budget)
    assert bytes_of(run) - empty_bytes < 1.05 * budget
    return whole, run


def diagnoses(rows):
    return [(row["kind"], row["function"]) for row in rows if row["kind"] not in DESCRIPTIONS]


def assert_alike(rows, whole):
    assert diagnoses(rows) == diagnoses(whole)
    assert (rows[0]["kind"], rows[0]["function"]) == (whole[0]["kind"], whole[0]["function"])
    assert rows[0]["cost_ns"] == pytest.approx(whole[0]["cost_ns"], rel=0.1)
    assert "coverage_pct" not in whole[0]


CASES = [late_rank, late_on_two_nodes, turns, chain, reductions, late_thread, even_ranks, collector]


@pytest.mark.parametrize("case", CASES)
def test_findings_outlast_thinning(generate, case):
    whole, run = thinned(generate, case(), 0.1)
    rows = run.view("findings")
    assert_alike(rows, whole.view("findings"))
    assert 1 < rows[0]["coverage_pct"] < 12
    assert run.functions() == whole.functions()


@pytest.mark.parametrize("case", CASES)
def test_findings_from_a_tenth_that_is_read(generate, case):
    run = generate(case())
    probe = run.view("findings", "--read-budget", "10k")[0]["coverage_pct"]
    rows = run.view("findings", "--read-budget", str(int(10_000 * 10 / probe)))
    assert_alike(rows, run.view("findings", "--read-budget", "off"))
    assert rows[0]["coverage_pct"] == pytest.approx(10, abs=0.1)


def halo(steps=20_000):
    """Rank 1 is 300 us late in each step, and each message has its own size."""
    timeline = Timeline(sampling_period=None)
    first, second = timeline.ranks(2)
    with timeline.repeat(steps, every=500 * US):
        second.skip(300 * US)
        second.send(first, 10 * US, size=100)
        first.recv(second, 20 * US)
        first.send(second, 10 * US, size=300)
        second.recv(first, 20 * US)
        for rank in (first, second):
            rank.skip_to(500 * US)
    return timeline


@pytest.mark.parametrize("how", ["kept", "read"])
def test_waits_are_scaled_up_and_totals_stay_exact(generate, how):
    whole, run = thinned(generate, halo(), 0.1 if how == "kept" else 10)
    options = ["--read-budget", "500k"] if how == "read" else []
    exact = ["rank", "name", "calls", "total_ns", "sent_bytes", "received_bytes", "late_rank"]
    for view in (["mpi"], ["mpi", "--per", "site"], ["ranks"]):
        rows, right = run.view(*view, *options), whole.view(*view)
        assert [[row.get(name) for name in exact] for row in rows] == [
            [row.get(name) for name in exact] for row in right
        ]
        assert [row["wait_ns"] for row in rows] == pytest.approx([row["wait_ns"] for row in right], rel=0.05)
        assert all(row["coverage_pct"] < 12 for row in rows)
    assert run.view("ranks", *options)[1]["caused_wait_ns"] == pytest.approx(6 * S, rel=0.05)
    assert [row["bytes"] for row in run.view("traffic", *options)] == pytest.approx([6e6, 2e6], rel=0.05)
    efficiency = [row["value"] for row in run.view("efficiency", *options)]
    assert efficiency == pytest.approx([row["value"] for row in whole.view("efficiency")], abs=0.02)
    assert "is scaled up from stretches that cover" in " ".join(run.kymo("report", run.folder, *options).stdout.split())


def test_waits_longer_than_a_stretch(generate):
    """The ranks chatter for 0.3 s, and then rank 0 waits for 0.7 s."""
    timeline = Timeline(sampling_period=None)
    ranks = timeline.ranks(2)
    for _ in range(40):
        with timeline.repeat(1000, every=300 * US):
            for rank in ranks:
                rank.skip(290 * US)
            ranks.barrier(10 * US)
        ranks[1].skip(700 * MS)
        ranks.collective("MPI_Allreduce", 0)
    whole, run = thinned(generate, timeline, 0.1)
    for rows in (run.view("ranks"), whole.view("ranks", "--read-budget", "500k")):
        assert rows[0]["wait_ns"] == pytest.approx(28 * S, rel=0.25)
        assert (rows[0]["late_rank"], rows[1]["wait_ns"]) == (1, 0)


def test_without_any_detail_waits_are_unknown(generate):
    timeline = halo(1000)
    whole = generate(timeline)
    timeline.nodes[0].detail_budget = 1
    rows = generate(timeline).view("ranks")
    assert [(row["total_ns"], row["wait_ns"]) for row in rows] == [
        (row["total_ns"], None) for row in whole.view("ranks")
    ]


def busy(hours, slow_at=None):
    """Steps of a second, each with a few traced calls. One may take a minute."""
    timeline = Timeline(sampling_period=None)
    main = timeline.process().main
    with main.call("main"):
        for part in range(hours):
            with timeline.repeat(3600, every=1 * S), main.region("step"):
                for name in ("assemble", "solve", "update", "check"):
                    with main.call(name):
                        main.skip(250 * MS)
            if part == slow_at:
                with main.region("step"), main.call("checkpoint"):
                    main.skip(60 * S)
    return timeline


def slices(run):
    result = run.kymo("query", run.folder, "select name, start_ns, duration_ns from slices", "--format", "csv")
    assert result.returncode == 0, result.stderr
    rows = (line.split(",") for line in result.stdout.splitlines()[1:])
    return [(name, int(start), int(length)) for name, start, length in rows]


def test_every_part_of_a_day_has_detail_and_so_do_its_end_and_slowest_step(generate):
    whole, run = thinned(generate, busy(24, slow_at=13), 0.2, marks=range(0, 25 * 3600 * S, 60 * S))
    kept = slices(run)
    assert run.functions() == whole.functions()
    assert len(kept) < 24 * 3600 * 5 * 0.2
    assert {start // (3 * 3600 * S) for _, start, _ in kept} >= set(range(8))
    end_ns = (24 * 3600 + 60) * S
    assert [(start, length) for name, start, length in kept if name == "main"] == [(0, end_ns)]
    assert [length for name, _, length in kept if name == "checkpoint"] == [60 * S]
    assert sum(name == "solve" and start > end_ns - 100 * S for name, start, _ in kept) == 100
    # The calls that were open at a stretch's end are whole.
    assert max(length for name, _, length in kept if name == "solve") == 250 * MS


def test_steps_keep_their_numbers(generate):
    _, run = thinned(generate, busy(2, slow_at=0), 0.2)
    rows = run.view("steps")
    assert 100 < len(rows) < 2000
    assert [row["step"] for row in rows if row["duration_ns"] == 60 * S] == [3601]
    assert all(row["step"] == row["start_ns"] // S + 1 for row in rows if row["start_ns"] < 3600 * S)
    assert rows[-1]["step"] == 7201


def test_a_silence_that_is_too_dear_to_keep_has_its_stretches(generate):
    """The main thread is silent for the whole run, which looks like a stall."""
    timeline = Timeline(sampling_period=None)
    main = timeline.process().main
    for _ in range(20):
        with main.call("set_up"):
            main.skip(1 * MS)
    worker = main.start_thread("worker")
    with main.call("wait"):
        with timeline.repeat(40_000, every=1 * MS), worker.call("turn"):
            worker.skip(1 * MS)
        main.until(41 * S)
    _, run = thinned(generate, timeline, 0.3)
    assert {start // (10 * S) for name, start, _ in slices(run) if name == "turn"} >= set(range(4))


def test_nodes_keep_the_same_stretches(generate):
    """Each has another budget, and the thinnest alone decides what they share."""
    coverages = []
    for budgets in ([200_000, 0, 0], [200_000, 500_000, 900_000]):
        timeline = ring(nodes=3, ranks_per_node=1, steps=30_000)
        for node, budget in zip(timeline.nodes, budgets):
            node.detail_budget = budget
        rows = generate(timeline).view("ranks")
        assert rows[0]["wait_ns"] == pytest.approx(30 * S, rel=0.05)
        coverages.append(rows[0]["coverage_pct"])
    assert 0.8 * coverages[0] < coverages[1] <= coverages[0] < 20


def test_an_idle_device_is_scaled_up(generate):
    timeline = Timeline()
    process = timeline.process()
    queue = process.queue()
    with timeline.repeat(STEPS, every=4 * MS):
        process.main.work(3 * MS, "prepare")
        process.main.launch(queue, "kernel", 1 * MS)
        process.main.synchronize(queue)
    whole, run = thinned(generate, timeline, 0.1)
    assert_alike(run.view("findings"), whole.view("findings"))


def test_the_trace_shows_its_gaps(generate):
    _, run = thinned(generate, late_rank(), 0.1)
    ((gap_ns,),), ((unfinished,),) = run.sql(
        "select sum(dur) from slice where name = 'no detail (--detail-budget)'",
        "select count(*) from slice where dur < 0",
    )
    assert 100 - 100 * gap_ns / (STEPS * 6 * MS) == pytest.approx(run.view("ranks")[0]["coverage_pct"], abs=0.01)
    assert unfinished == 0


def test_a_wide_run_keeps_its_ranks_apart(generate):
    rows = generate(ring(nodes=2, ranks_per_node=32, steps=2000)).view("findings", "--read-budget", "600k")
    assert (rows[0]["kind"], rows[0]["subject"]) == ("late_rank", "rank 1")


def test_a_sliver_of_detail_leaves_the_findings_to_the_totals(generate):
    rows = generate(late_thread()).view("findings", "--read-budget", "100")
    assert diagnoses(rows) == diagnoses(generate(late_thread(), summary_only=True).view("findings")) != []
