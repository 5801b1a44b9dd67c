"""The critical path, delay costs and gains, mostly on generated runs, where every figure is known."""

import random

import pytest
from browser import drive
from timeline import MS, US, Timeline, libc, line


def figures(run, *columns, options=()):
    """In ms, by name. Rows in which all are 0 are left out."""
    found = {}
    for row in run.view("path", *options):
        cells = tuple(row[f"{column}_ns"] and round(row[f"{column}_ns"] / MS, 2) for column in columns)
        if any(cells):
            found[row["name"]] = cells if len(cells) > 1 else cells[0]
    return found


def meet(threads, kind="barrier", **options):
    last = max(threads, key=lambda thread: thread.now)
    for thread in threads:
        thread.wait_as(kind, until=last, on="barrier", **options)


def team(timeline, size):
    main = timeline.process().main
    return [main, *(main.start_thread("worker") for _ in range(size - 1))]


def fork_and_join():
    timeline = Timeline()
    main = timeline.process().main
    with main.inside("main"):
        main.work(10 * MS, "read_input")
        long, short = main.start_thread("long"), main.start_thread("short")
        long.work(50 * MS, "factorize", libc("memcpy"))
        short.work(30 * MS, "assemble")
        main.join(short)
        main.join(long)
        main.work(5 * MS, "write_output")
    return timeline


def test_a_gain_ends_where_another_path_takes_over(generate):
    run = generate(fork_and_join())
    assert figures(run, "path", "gain") == {"factorize": (50, 20), "read_input": (10, 10), "write_output": (5, 5)}
    assert figures(run, "total")["main"] == 15
    assert figures(run, "work")["assemble"] == 30
    assert figures(run, "unexplained") == {}


def test_one_thread_is_its_own_path(generate):
    timeline = Timeline()
    main = timeline.process().main
    main.work(20 * MS, line("parse", "app.c", 7), libc("strtod"))
    with main.inside("fetch"):
        main.sleep(30 * MS)
    main.skip(5 * MS)
    run = generate(timeline)
    assert figures(run, "path", "gain") == {"fetch": (30, 30), "parse": (20, 20), "(unexplained)": (5, None)}
    assert "Critical path" not in run.kymo("report", run.folder).stdout


def taking_turns():
    timeline = Timeline()
    threads = team(timeline, 2)
    for step in range(10):
        for number, thread in enumerate(threads):
            thread.work(4 * MS, "advance")
            thread.work((30 if step % 2 == number else 2) * MS, "refine")
        meet(threads)
    return timeline


def test_lateness_that_moves_is_imbalance(generate):
    assert figures(generate(taking_turns()), "path", "imbalance", "gain", "caused_wait") == {
        "refine": (300, 140, 300, 280),
        "advance": (40, 0, 40, 0),
    }


def test_the_last_at_a_barrier_would_wait_in_a_faster_run(generate):
    timeline = Timeline()
    first, second = team(timeline, 2)
    for _ in range(5):
        first.work(30 * MS, "chemistry")
        second.work(25 * MS, "transport")
        meet([first, second])
        first.work(20 * MS, "output")
        second.work(1 * MS, "reset")
        meet([first, second])
    assert figures(generate(timeline), "path", "gain") == {"chemistry": (150, 25), "output": (100, 95)}


def halo_chain(nodes=1):
    """The last rank is slow, and its delay reaches the others through their neighbours."""
    timeline = Timeline()
    for number in range(nodes):
        timeline.node(skew=number * 3 * MS)
    ranks = timeline.ranks(4)
    for _ in range(10):
        for rank in ranks:
            rank.work(10 * MS, "stencil")
        ranks[3].work(30 * MS, "slow_physics")
        for step in (1, -1):
            pairs = [(rank, ranks[rank.rank + step]) for rank in ranks if 0 <= rank.rank + step < len(ranks)]
            for source, target in pairs:
                source.isend(target)
            for source, target in pairs:
                target.recv(source, 0)
    ranks.barrier(0)
    return timeline


@pytest.mark.parametrize("nodes", [1, 2])
def test_delay_is_carried_back_through_neighbours(generate, nodes):
    run = generate(halo_chain(nodes))
    found = figures(run, "path", "gain", "caused_wait")
    assert found == {"slow_physics": (300, 300, 900), "stencil": (100, 100, 0)}
    rows = run.view("path", "--per", "process")
    assert [row["rank"] for row in rows if row["caused_wait_ns"] > 1 * US] == [3]


def test_a_message_that_came_in_time_limits_a_gain(generate):
    timeline = Timeline()
    first, second = timeline.ranks(2)
    first.work(20 * MS, "produce")
    first.isend(second)
    second.work(30 * MS, "prepare")
    second.recv(first, 2 * MS)
    second.work(10 * MS, "consume")
    assert figures(generate(timeline), "path", "gain") == {"prepare": (30, 10), "consume": (10, 10), "MPI_Recv": (2, 2)}


def test_spinning_is_no_work(generate):
    timeline = Timeline()
    threads = team(timeline, 2)
    threads[1].work(40 * MS, "solve")
    with threads[0].inside("main"):
        meet(threads, "omp_barrier", spins=True, latency=1 * MS)
    assert figures(generate(timeline), "path", "work") == {"solve": (40, 40), "(wake-ups)": (1, 1)}


def saturated_lock(inside=5 * MS, outside=2 * MS, rounds=10):
    timeline = Timeline()
    threads, holder, free_ns = team(timeline, 3), None, 0
    for _ in range(rounds):
        for thread in threads:
            thread.work(outside, "simulate")
            if free_ns > thread.now:
                thread.wait_for("bins", thread.until(free_ns), by=holder)
            with thread.holding("bins"):
                thread.work(inside, "merge")
            holder, free_ns = thread, thread.now
    for thread in threads[1:]:
        threads[0].join(thread)
    return timeline


def test_a_saturated_lock_is_the_path(generate):
    assert figures(generate(saturated_lock()), "path", "gain") == {"merge": (150, 132), "simulate": (2, 2)}


def test_the_order_at_a_lock_is_no_dependency(generate):
    timeline = Timeline()
    main, logger = team(timeline, 2)
    main.work(100 * MS, "solve")
    logger.work(99 * MS, "compress")
    with logger.holding("log"):
        logger.work(2 * MS, "flush")
    main.wait_for("log", 1 * MS, by=logger)
    main.work(300 * MS, "finish")
    assert figures(generate(timeline), "gain")["solve"] == 101


def test_gains_are_bounded_by_the_cores(generate):
    timeline = Timeline()
    threads = team(timeline, 4)
    timeline.nodes[0].facts["cores"] = 2
    for thread, function in zip(threads, ["solve", "solve", "solve", "monitor"]):
        thread.counter("thread.ready_time", {200 * MS: 100 * MS}, unit="ns", holds=True)
        for _ in range(100):
            thread.skip(1 * MS)
            thread.work(1 * MS, function)
    meet(threads)
    run = generate(timeline)
    found = figures(run, "path", "gain")
    assert "For 50% of it a thread could have run" in " ".join(run.kymo("report", run.folder).stdout.split())
    assert found["monitor"][1] == 50
    assert found["(ready without a core)"][0] == 100


def test_short_spans_share_their_samples(generate):
    """Only every tenth turn has a sample, and most of the consumer's are off the path."""
    timeline = Timeline(sampling_period=4 * MS)
    producer, consumer = team(timeline, 2)

    def work(thread, ns, function, turn):
        thread.skip(ns)
        if turn % 10 == 0:
            thread.event("SAMPLE", thread.now - 1, id=thread.stack(function), value=10 * ns)

    for turn in range(200):
        work(producer, 300 * US, "decode", turn)
        consumer.wait("condition", until=producer)
        work(consumer, 100 * US, "track", turn + 3)
    producer.join(consumer)
    assert figures(generate(timeline), "path", "gain") == {"decode": (60, 40.1), "track": (0.1, 0.1)}


def test_summed_waits_count_for_their_waker(generate):
    timeline = Timeline()
    main, server = team(timeline, 2)
    for _ in range(5):
        main.short_waits("pipe_read", 10 * MS, count=400, waited=7 * MS, by=server, work="ask")
        server.short_waits("pipe_read", 10 * MS, count=400, waited=5 * MS, by=main, work="answer")
    main.work(10 * MS, "report")
    found = figures(generate(timeline), "path", "gain")
    assert {name: found[name][0] for name in found} == {"answer": 25, "ask": 15, "report": 10, "(wake-ups)": 10}
    assert found["answer"][1] == 25


def test_the_path_runs_through_a_device(generate):
    timeline = Timeline()
    process = timeline.process()
    main, queue = process.main, process.queue()
    for _ in range(3):
        main.work(5 * MS, "pack")
        main.launch(queue, "gemm", 20 * MS, delay=1 * MS)
        main.launch(queue, "reduce", 2 * MS)
        main.work(15 * MS, "overlapped")
        main.synchronize(queue)
    assert figures(generate(timeline), "path", "gain") == {
        "gemm": (60, 24),
        "pack": (15, 15),
        "reduce": (6, 6),
        "(launches)": (3, 3),
    }


def test_traced_calls_stand_in_for_samples(generate):
    timeline = Timeline(sampling_period=None)
    ranks = timeline.ranks(2)
    for rank, name, length in zip(ranks, ["solve", "idle_work"], [30 * MS, 10 * MS]):
        with rank.call(name):
            rank.work(length)
    ranks.barrier(0)
    assert figures(generate(timeline), "path", "gain") == {"solve": (30, 20)}


def test_a_wait_without_a_waker_is_unexplained(generate):
    timeline = Timeline()
    main, worker = team(timeline, 2)
    main.work(20 * MS, "solve")
    with main.inside("collect"):
        main.wait("condition", 30 * MS)
    main.work(50 * MS, "solve")
    worker.work(20 * MS, "help")
    run = generate(timeline)
    assert figures(run, "path", "unexplained") == {"solve": (70, 0), "(unexplained)": (30, 30)}
    assert "30% is unexplained, mostly in collect." in run.kymo("report", run.folder).stdout


def test_waits_in_a_circle_end(generate):
    timeline = Timeline()
    threads = team(timeline, 3)
    for thread in threads:
        thread.work(10 * MS, "before")
    for number, thread in enumerate(threads):
        thread.wait("condition", 20 * MS, by=threads[number - 1])
        thread.work(10 * MS, "after")
    assert figures(generate(timeline), "path", "gain") == {
        "(unexplained)": (20, None),
        "before": (10, 10),
        "after": (10, 10),
    }


def test_filters_narrow_the_path(generate):
    run = generate(fork_and_join())
    assert figures(run, "path", options=["--from", "0.005", "--to", "0.035"]) == {"factorize": 25, "read_input": 5}
    assert figures(run, "path", options=["--thread", "short"]) == {"assemble": 30}
    run = generate(halo_chain())
    assert "slow_physics" not in figures(run, "path", options=["--rank", "0-2"])
    assert figures(run, "path", options=["--rank", "2-3"]) == {"slow_physics": 300, "stencil": 100}


def random_run(seed):
    """Threads that work, sleep, wake each other, meet, start and end. Gives the run, its length and all waiting."""
    chance, timeline, waited_ns = random.Random(seed), Timeline(), 0
    threads = team(timeline, chance.randint(2, 4))

    def work(thread):
        thread.work(chance.randint(1, 3000) * US, f"function{chance.randrange(5)}")

    def wait(thread, kind, other, **options):
        nonlocal waited_ns
        waited_ns += max(other.now - thread.now, 0)
        thread.wait(kind, until=other, latency=chance.choice([0, 20 * US]), **options)

    for thread in threads:
        work(thread)
    for _ in range(chance.randint(20, 120)):
        thread, other = chance.sample(threads, 2)
        what = chance.random()
        if what < 0.5:
            wait(thread, chance.choice(["condition", "mutex", "pipe_read"]), other, on=chance.choice("ab"))
        elif what < 0.6:
            with thread.inside("fetch"):
                thread.read("/data/in", chance.randint(1, 5000) * US, size=1)
        elif what < 0.7:
            last = max(threads, key=lambda member: member.now)
            for member in threads:
                wait(member, "barrier", last)
        elif what < 0.8:
            threads.append(thread.start_thread("worker", latency=chance.choice([0, 50 * US])))
            work(threads[-1])
        elif what < 0.85 and other is not threads[0] and len(threads) > 2:
            wait(thread, "join", other)
            threads.remove(other)
        work(thread)
    for thread in threads[1:]:
        wait(threads[0], "join", thread)
    work(threads[0])
    return timeline, threads[0].now, waited_ns


@pytest.mark.parametrize("seed", range(25))
def test_the_path_is_as_long_as_the_run(generate, seed):
    timeline, length_ns, waited_ns = random_run(seed)
    rows = generate(timeline).view("path")
    assert sum(row["path_ns"] for row in rows) == pytest.approx(length_ns, abs=len(rows))
    assert sum(row["unexplained_ns"] for row in rows) == 0
    assert sum(row["caused_wait_ns"] for row in rows) == pytest.approx(waited_ns, abs=len(rows))
    assert all(0 <= row["gain_ns"] <= length_ns for row in rows)
    assert generate(random_run(seed)[0], shuffle=seed).view("path") == rows


def test_a_long_run_is_read_in_stretches(generate):
    timeline = Timeline()
    first, second = team(timeline, 2)
    for function, turns in (("early", 50_000), ("late", 150_000)):
        with timeline.repeat(turns, every=100 * US):
            first.work(70 * US, function)
            second.wait("condition", until=first)
            second.work(30 * US, "answer")
            first.wait("condition", until=second)
    run = generate(timeline)
    rows = run.view("path")
    assert {row["coverage_pct"] for row in rows} == {50}
    assert sum(row["path_ns"] for row in rows) == pytest.approx(20_000 * MS, abs=len(rows))
    for name, ms in {"early": 3_500, "late": 10_500, "answer": 6_000}.items():
        assert [rows.named(name)[column] for column in ("path_ns", "gain_ns")] == pytest.approx([ms * MS] * 2, rel=0.01)


def test_the_summary_and_sql_have_the_path(generate):
    run = generate(fork_and_join())
    section = run.kymo("report", run.folder).stdout.split("Critical path\n")[1].split("\n\n")[0].splitlines()
    assert section[1].split()[:4] == ["50.0", "ms", "20.0", "ms"] and section[1].endswith("factorize")
    assert (
        section[-1]
        == "This is the work that the run waited for. It passes through 2 threads or queues; 77% is on long 101."
    )
    answer = run.kymo("query", run.folder, "select gain_ns from path where name = 'factorize'", "--format", "csv")
    assert answer.stdout.split() == ["gain_ns", str(20 * MS)]


def test_the_path_is_a_track_of_the_trace(generate):
    (slices,) = generate(fork_and_join()).sql(
        "select slice.name, ts - (select min(ts) from slice), dur from slice join track on track_id = track.id"
        " where track.name = 'Critical path' order by ts"
    )
    assert slices == [
        ("app 100: read_input", 0, 10 * MS),
        ("long 101: factorize", 10 * MS, 50 * MS),
        ("app 100: write_output", 60 * MS, 5 * MS),
    ]


def test_a_thread_that_no_longer_waits_needs_no_waking(generate):
    timeline = Timeline()
    consumer, producer = team(timeline, 2)
    for _ in range(10):
        producer.work(10 * MS, "produce")
        consumer.wait("condition", until=producer, latency=2 * MS)
        consumer.work(3 * MS, "consume")
    assert figures(generate(timeline), "gain")["produce"] == pytest.approx(75, abs=2)


def test_a_pool_gives_the_next_job_to_whoever_is_free(generate):
    timeline = Timeline()
    make = timeline.process("make").main

    def start(name, ms):
        child = make.fork(name)
        child.work(ms * MS, name)
        return child.process

    first, second = start("parse", 40), start("generate", 50)
    make.join(first)
    third = start("optimize", 100)
    make.join(second)
    make.join(third)
    assert figures(generate(timeline), "path", "gain") == {
        "optimize": (100, 90),
        "parse": (40, 40),
        "generate": (0, 40),
    }


def test_items_that_are_meant_for_one_thread_keep_their_order(generate):
    timeline = Timeline()
    main, early, late = team(timeline, 3)
    late.work(5 * MS, "set_up")
    for worker in (late, early):
        main.work(10 * MS, "prepare")
        worker.wait("condition", until=main, on="shared")
        worker.work(20 * MS, "solve")
        main.wait("futex", until=worker)
    assert figures(generate(timeline), "path", "gain") == {"solve": (40, 40), "prepare": (20, 15)}


def test_a_live_path_runs_through_a_pipe_and_a_join(kymo, build):
    found = figures(kymo.record(build("relay.c")), "path")
    assert found["download"] >= 990 and found["unpack"] >= 198 and found["install"] >= 99


def test_the_web_report_has_the_path(generate):
    run = generate(fork_and_join())
    page = run.folder / "page.html"
    assert run.kymo("export", run.folder, "--format", "html", "-o", page).returncode == 0
    seen = drive("look", page)
    assert seen["sections"][:2] == ["findings", "path"]
    assert "77% is on long 101" in seen["text"]
