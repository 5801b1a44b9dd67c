"""The analyses on generated runs, where every figure is known."""

import json
import re

import pytest
from timeline import MS, US, Timeline, TimelineError, libc, line
from timeline.ring import ring


def table(rows, key, *columns):
    """By the columns in `key`, those in `columns`. Times are in ms."""

    def pick(row, names):
        cells = [row[name] / MS if name.endswith("_ns") and row[name] else row[name] for name in names]
        return tuple(cells) if len(names) > 1 else cells[0]

    found = {pick(row, key.split()): pick(row, columns) for row in rows}
    assert len(found) == len(rows)
    return found


def solver():
    """Traced calls, a region, a function that only samples see, and recursion."""
    timeline = Timeline()
    main = timeline.process().main
    with main.call("main"):
        main.work(5 * MS)
        for length in (10 * MS, 30 * MS):
            with main.region("step", number=1), main.call("solve"):
                main.work(length)
                with main.call("solve"):
                    main.work(2 * MS)
        main.work(7 * MS, "untraced")
        main.sleep(4 * MS)
    return timeline


def pool():
    """A thread that waits for another's lock, one that is never woken, and I/O."""
    timeline = Timeline()
    process = timeline.process()
    main, worker, idle = process.main, process.thread("worker", start=10 * MS), process.thread("idle")
    with main.inside("main"):
        with main.inside(line("update", "app.c", 12)), main.holding("table", caused_wait=30 * MS):
            main.work(40 * MS)
        with worker.inside("serve"):
            with worker.inside(line("look_up", "app.c", 31)):
                worker.wait_for("table", 30 * MS)
            worker.open("/data/in", 1 * MS)
            for _ in range(4):
                worker.read("/data/in", 2 * MS, size=4096)
            worker.write("/data/out", 6 * MS, size=100)
            worker.work(45 * MS)
        main.join(worker)
    idle.block(100 * MS, "listen", libc("poll"))
    process.counter("queue length", {0: 2, 75 * MS: 10}, holds=True)
    return timeline


def job(nodes=1):
    """A late sender, a late receiver, a late member and a late root."""
    timeline = Timeline()
    for _ in range(nodes):
        timeline.node()
    ranks = a, b, c = timeline.ranks(3)
    a.work(30 * MS, "solve")
    b.work(10 * MS, "solve")
    c.work(50 * MS, "solve")
    a.send(b, 1 * MS, size=800)
    b.recv(a, 2 * MS)  # from 10 ms; the send begins at 30
    b.send(c, b.until(52 * MS), size=5000)  # from 32 ms; the receive begins at 50
    c.recv(b, 3 * MS)
    ranks.barrier(1 * MS)  # they come at 31, 52 and 53 ms
    b.work(6 * MS, "pack")
    ranks.collective("MPI_Bcast", 1 * MS, size=64, root=b)
    return timeline


def offload():
    """The device works from 1 to 25 ms and from 40 to 60."""
    timeline = Timeline()
    process = timeline.process()
    main, queue = process.main, process.queue()
    with main.inside("main"):
        main.launch(queue, "host to device", 4 * MS, delay=1 * MS, size=8_000_000)
        main.launch(queue, "axpy", 20 * MS)
        main.synchronize(queue)
        main.work(15 * MS, "prepare")
        main.launch(queue, "axpy", 10 * MS)
        main.launch(queue, "dot", 10 * MS)
        main.synchronize(queue)
    return timeline


def test_functions(generate):
    rows = generate(solver()).functions()
    assert table(rows, "name", "calls", "total_ns", "self_ns", "cpu_ns", "self_cpu_ns", "blocked_ns") == {
        "main": (1, 60, 16, 56, 5, 4),
        "step": (2, 44, 0, 44, 0, 0),
        "solve": (4, 44, 44, 44, 44, 0),
        "untraced": (None, 7, 7, 7, 7, 0),
        "clock_nanosleep": (None, 0, 0, 0, 0, 4),
    }
    assert table(rows, "name", "min_ns", "mean_ns", "max_ns", "stddev_ns")["step"] == (12, 22, 32, 10)


def test_functions_in_a_time_range(generate):
    """The second step goes from 17 to 49 ms, and its inner call from 47."""
    rows = generate(solver()).functions("--from", "0.020", "--to", "0.048")
    assert table(rows, "name", "calls", "total_ns") == {"main": (1, 28), "step": (1, 28), "solve": (2, 28)}


def test_tree(generate):
    rows = [{**row, "path": " ".join(path)} for path, row in generate(solver()).paths().items()]
    assert table(rows, "path", "calls", "total_ns", "self_ns", "samples") == {
        "main": (1, 60, 16, 56),
        "main step": (2, 44, 0, 44),
        "main step solve": (2, 44, 40, 44),
        "main step solve solve": (2, 4, 4, 4),
        "main untraced": (None, 7, 7, 7),
        "main clock_nanosleep": (None, 0, 0, 0),
    }


def test_python_calls_and_progress(generate):
    timeline = Timeline(sampling_period=None)
    main = timeline.process("python").main
    with main.python("train"), timeline.repeat(1000, every=3 * MS):
        with main.python("forward", line=7):
            main.work(2 * MS)
        main.progress("batch")
        main.skip(1 * MS)
    rows = table(generate(timeline).functions(), "name", "calls", "total_ns", "self_ns")
    assert rows.pop("batch")[0] == 1000
    assert rows == {"train": (1, 3000, 1000), "forward": (1000, 2000, 2000)}


def test_waits(generate):
    assert table(generate(pool()).view("waits"), "call caller", "blocked_ns", "parked_ns", "line") == {
        ("pthread_join", "main"): (60, 0, None),
        ("pthread_mutex_lock", "look_up"): (30, 0, 31),
        ("open", "serve"): (1, 0, None),
        ("read", "serve"): (8, 0, None),
        ("write", "serve"): (6, 0, None),
        ("poll", "listen"): (100, 100, None),
    }


def test_threads(generate):
    rows = generate(pool()).view("threads")
    assert table(rows, "name", "start_ns", "total_ns", "cpu_ns", "samples", "blocked_ns", "parked") == {
        "app": (0, 100, 40, 40, 60, False),
        "worker": (10, 90, 45, 45, 45, False),
        "idle": (0, 100, 0, 0, 100, True),
    }


def test_locks_files_and_counters(generate):
    run = generate(pool())
    assert table(run.view("locks"), "site", "waits", "wait_ns", "hold_ns", "caused_wait_ns", "holder") == {
        "look_up (app.c:31)": (1, 30, 0, 0, "update (app.c:12)"),
        "update (app.c:12)": (0, 0, 40, 30, None),
    }
    assert table(run.view("files"), "path", "total_ns", "reads", "read_bytes", "written_bytes", "under_64k") == {
        "/data/in": (9, 4, 16384, 0, 4),
        "/data/out": (6, 0, 0, 100, 0),
    }
    assert table(run.view("io"), "site", "calls", "total_ns") == {"serve": (6, 15)}
    assert table(run.view("counters"), "name", "min", "mean", "max") == {"queue length": (2, 4, 10)}


@pytest.mark.parametrize("nodes", [1, 3])
def test_mpi(generate, nodes):
    run = generate(job(nodes))
    kinds = "late_sender_ns", "late_receiver_ns", "late_member_ns"
    assert table(run.view("mpi"), "rank name", "total_ns", *kinds, "late_rank") == {
        (0, "MPI_Send"): (1, 0, 0, 0, None),
        (1, "MPI_Recv"): (22, 20, 0, 0, 0),
        (1, "MPI_Send"): (20, 0, 18, 0, 2),
        (2, "MPI_Recv"): (3, 0, 0, 0, None),
        (0, "MPI_Barrier"): (23, 0, 0, 22, 2),
        (1, "MPI_Barrier"): (2, 0, 0, 1, 2),
        (2, "MPI_Barrier"): (1, 0, 0, 0, None),
        (0, "MPI_Bcast"): (7, 0, 0, 6, 1),
        (1, "MPI_Bcast"): (1, 0, 0, 0, None),
        (2, "MPI_Bcast"): (7, 0, 0, 6, 1),
    }
    columns = "wall_ns", "calls", "wait_ns", "caused_wait_ns", "late_rank", "sent_bytes", "received_bytes"
    assert table(run.view("ranks"), "rank", *columns) == {
        0: (61, 3, 28, 20, 2, 800, 64),
        1: (61, 4, 39, 12, 0, 5064, 800),
        2: (61, 3, 6, 41, 1, 0, 5064),
    }
    assert table(run.view("traffic"), "from to", "transfers", "bytes") == {(0, 1): (1, 800), (1, 2): (1, 5000)}


def test_a_send_waits_until_the_receive_is_posted(generate):
    timeline = Timeline()
    a, b = timeline.ranks(2)
    sending = a.isend(b, size=100)
    a.wait(sending, 9 * MS)
    b.work(4 * MS, "solve")
    receiving = b.irecv(a)
    b.work(20 * MS, "solve")
    b.wait(receiving, 1 * MS)
    waits = table(generate(timeline).view("mpi"), "rank name", "wait_ns", "late_receiver_ns")
    assert {call: times for call, times in waits.items() if any(times)} == {(0, "MPI_Wait"): (4, 4)}


def test_only_the_root_of_a_reduction_waits(generate):
    timeline = Timeline()
    ranks = timeline.ranks(3)
    ranks[2].work(9 * MS, "solve")
    ranks.collective("MPI_Reduce", 1 * MS, size=8, root=ranks[0])
    assert table(generate(timeline).view("ranks"), "rank", "wait_ns") == {0: 9, 1: 0, 2: 0}


def test_imbalance(generate):
    rows = generate(job(nodes=3)).view("imbalance")
    spreads = table(rows, "name", "min_ns", "mean_ns", "max_ns", "min_rank", "max_rank", "present")
    assert rows[0]["name"] == "solve"
    assert spreads["solve"] == (10, 30, 50, 1, 2, 3)
    assert spreads["pack"] == (0, 2, 6, None, 1, 1)


def test_gpu(generate):
    rows = generate(offload()).view("gpu")
    assert table(rows, "kind name", "calls", "total_ns", "stddev_ns", "delay_ns", "bytes_per_s") == {
        ("copy", "host to device"): (1, 4, 0, 1, 2_000_000_000),
        ("kernel", "axpy"): (2, 30, 5, 2.5, None),
        ("kernel", "dot"): (1, 10, 0, 10, None),
        ("idle", "(all)"): (1, 15, None, None, None),
        ("idle while in", "prepare"): (None, 15, None, None, None),
    }


def test_many_ranks_and_steps(generate):
    run = generate(ring(nodes=4, ranks_per_node=64, steps=500))
    expected = {rank: (1500, 0, 255 * 500) if rank == 1 else (1500, 500, 0) for rank in range(256)}
    assert table(run.view("ranks"), "rank", "calls", "wait_ns", "caused_wait_ns") == expected
    pairs = {(rank, (rank + 1) % 256): (500, 500 * 800) for rank in range(256)}
    assert table(run.view("traffic"), "from to", "transfers", "bytes") == pairs


def test_the_web_page_has_each_columns_unit(kymo, generate):
    page = kymo("export", generate(pool()).folder, "--format", "html", "-o", "-").stdout
    data = json.loads(re.search(r'application/json">(.*?)</script>', page, re.S)[1])
    units = {column["name"]: column["unit"] for column in data["view:files"]["columns"]}
    names = "path", "reads", "total_ns", "read_bytes", "metadata_pct", "times_read"
    assert [units[name] for name in names] == ["text", "count", "ns", "bytes", "percent", "real"]


def tables(run, *views):
    return {view: sorted(run.view(view), key=str) for view in views}


STORIES = {
    solver: ["functions", "tree"],
    pool: ["functions", "waits", "threads", "counters"],
    job: ["mpi", "ranks", "traffic", "imbalance"],
    offload: ["gpu", "tree"],
}


@pytest.mark.parametrize("story", STORIES)
def test_where_chunks_are_cut_changes_no_table(generate, story):
    whole = generate(story())
    expected = tables(whole, *STORIES[story])
    assert all(expected.values())
    for seed in range(4):
        run = generate(story(), shuffle=seed)
        assert run.capture.stat().st_size > whole.capture.stat().st_size
        assert tables(run, *STORIES[story]) == expected


@pytest.mark.parametrize("story", [solver, pool])
def test_a_summary_has_the_figures_of_the_events(generate, story):
    views = STORIES[story]
    assert tables(generate(story(), summary_only=True, shuffle=1), *views) == tables(generate(story()), *views)


def test_repeating_is_as_telling_again(generate):
    def step(ranks, queue):
        a, b = ranks
        with a.call("step"):
            a.launch(queue, "axpy", 2 * MS)
            a.synchronize(queue)
            a.write("/data/out", 1 * MS, size=10)
            a.send(b, 1 * MS)
        b.recv(a, 1500 * US)
        ranks.barrier(500 * US)

    repeated, told = Timeline(), Timeline()
    ranks = repeated.ranks(2)
    with repeated.repeat(7, every=5 * MS):
        step(ranks, ranks[0].process.queue())
    ranks = told.ranks(2)
    queue = ranks[0].process.queue()
    for _ in range(7):
        step(ranks, queue)
    views = "functions", "mpi", "gpu", "files", "threads"
    assert tables(generate(repeated, marks=[11 * MS]), *views) == tables(generate(told), *views)


def too_long_a_step(timeline, a, _):
    with timeline.repeat(2, every=1 * MS):
        a.work(5 * MS, "solve")


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        (lambda _, a, b: a.send(b, 1), "the message from rank 0 to rank 1 with tag 0 is never received"),
        (lambda _, a, b: a.recv(b, 1), "has not been sent"),
        (lambda _, a, b: a.work(0.5, "solve"), "app (track 3 of node00000): 0.5 is no duration"),
        (lambda _, a, b: a.work(1), "work needs a function"),
        (lambda _, a, b: (a.skip(5), a.until(3)), "already at 5 ns"),
        (lambda _, a, b: a.event("BEGUN", 0), "EVENT_BEGUN is no number, text or known constant"),
        (lambda _, a, b: a.fields.update(colour=1), "track_item has no known field colour"),
        (too_long_a_step, "but repeats every 1000000 ns"),
    ],
)
def test_mistakes_in_a_timeline_are_named(generate, mistake, complaint):
    timeline = Timeline()
    with pytest.raises(TimelineError, match=re.escape(complaint)):
        mistake(timeline, *timeline.ranks(2))
        generate(timeline)
