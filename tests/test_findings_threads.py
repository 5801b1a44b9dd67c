"""Findings about threads and processes, on generated runs."""

import pytest
from diagnoses import alarms, first, found, meet, preempted
from timeline import MS, US, Frame, Timeline, libc

STEPS = 20
GOMP = "/usr/lib/libgomp.so.1"


def start(cores=8):
    timeline = Timeline()
    main = timeline.process().main
    main.node.facts["cores"] = cores
    return timeline, main


def fork_and_join(main, loads_ms, spawn="start_thread"):
    workers = [getattr(main, spawn)("worker") for _ in loads_ms]
    for worker, ms in zip(workers, loads_ms):
        worker.work(ms * MS, "featurize")
    for worker in workers:
        main.join(worker if spawn == "start_thread" else worker.process)


@pytest.mark.parametrize("summary_only", [False, True])
@pytest.mark.parametrize("spawn", ["start_thread", "fork"])
@pytest.mark.parametrize(("loads_ms", "cost_ms"), [((900, 100), 400), ((500, 500), None)])
def test_pool(generate, spawn, loads_ms, cost_ms, summary_only):
    timeline, main = start()
    fork_and_join(main, loads_ms, spawn)
    run = generate(timeline, summary_only=summary_only)
    assert alarms(run) == ([("thread_imbalance", "featurize", cost_ms)] if cost_ms else [])


def test_a_pool_that_keeps_its_cores_busy(generate):
    timeline, main = start(cores=2)
    workers = [main.start_thread("worker") for _ in range(3)]
    for worker, pieces in zip(workers, [[400], [200], [0, 200]]):
        worker.skip(200 * MS * (len(pieces) - 1))
        worker.work(pieces[-1] * MS, "featurize")
        main.join(worker)
    assert alarms(generate(timeline)) == []


def test_turns_at_a_barrier(generate):
    timeline, main = start()
    threads = [main, main.start_thread("worker")]
    for step in range(STEPS):
        for place, thread in enumerate(threads):
            thread.work((30 if step % 2 == place else 2) * MS, "refine")
        meet(threads)
    assert alarms(generate(timeline)) == [("thread_imbalance", "refine", 280)]


def test_a_busy_machine_is_no_imbalance(generate):
    timeline, main = start()
    threads = [main, main.start_thread("worker")]
    for _ in range(STEPS):
        threads[0].work(20 * MS, "refine")
        preempted(threads[1], 20 * MS, "refine")
        meet(threads)
    assert alarms(generate(timeline)) == []


@pytest.mark.parametrize("summary_only", [False, True])
@pytest.mark.parametrize(("serial_ms", "cost_ms"), [(400, 300), (40, None)])
def test_serial_start(generate, serial_ms, cost_ms, summary_only):
    timeline, main = start()
    main.work(serial_ms * MS, "prepare")
    fork_and_join(main, [500] * 4)
    run = generate(timeline, summary_only=summary_only)
    assert alarms(run) == ([("serial_section", "prepare", cost_ms)] if cost_ms else [])


def openmp_steps(serial_ms, loads_ms, body="smooth"):
    timeline, main = start()
    worker = main.start_thread("omp")
    for _ in range(STEPS):
        main.work(serial_ms * MS, "assemble")
        worker.wait("omp_idle", None, Frame("gomp_barrier_wait", GOMP), until=main, spins=True)
        main.work(loads_ms[0] * MS, "solve", Frame("GOMP_parallel", GOMP), body)
        worker.work(loads_ms[1] * MS, Frame("gomp_thread_start", GOMP), body)
        meet([main, worker], "omp_barrier")
    return timeline


@pytest.mark.parametrize("summary_only", [False, True])
@pytest.mark.parametrize(("serial_ms", "expected"), [(30, [("serial_section", "assemble", 300)]), (1, [])])
def test_between_openmp_regions(generate, serial_ms, expected, summary_only):
    assert alarms(generate(openmp_steps(serial_ms, (5, 5)), summary_only=summary_only)) == expected


def test_a_stripped_region_is_named_by_its_caller(generate):
    run = generate(openmp_steps(0, (5, 35), body="app+0x1a40"))
    assert alarms(run) == [("thread_imbalance", "solve", 300)]
    assert "schedule(dynamic)" in first(run)["advice"]


@pytest.mark.parametrize("link_ms", [50, 1000])
def test_make(generate, link_ms):
    timeline = Timeline()
    make = timeline.process("make").main

    def run(command, ms):
        child = make.fork(command)
        child.work(ms * MS, Frame("main", f"/usr/bin/{command.split()[0]}"))
        return child.process

    for wave in range(4):
        for child in [run(f"cc1 part{wave}{job}.c", 200) for job in range(4)]:
            make.join(child)
    make.join(run("ld -o app", link_ms))
    run = generate(timeline)
    assert alarms(run) == ([("serial_section", None, 750)] if link_ms == 1000 else [])
    assert (link_ms == 1000) == (first(run)["subject"] == "ld -o app")


def pipeline(stages_ms, depth=1000, items=50, sleeps=False):
    """The last stage is the main thread. A stage waits while `depth` items lie behind it."""
    timeline, main = start()
    threads = [main.start_thread("stage") for _ in stages_ms[1:]] + [main]
    taken = [[] for _ in threads]
    for item in range(items):
        for place, (thread, ms) in enumerate(zip(threads, stages_ms)):
            with thread.inside(f"stage{place}"):
                if place:
                    thread.wait("condition", until=threads[place - 1], on=f"queue{place}")
                taken[place].append(thread.now)
                if sleeps and not place:
                    thread.sleep(ms * MS)
                else:
                    thread.work(ms * MS, "helper")
                if thread is not main and item >= depth:
                    room_ns = max(taken[place + 1][item - depth] - thread.now, 0)
                    thread.wait("condition", room_ns, by=threads[place + 1], on=f"queue{place + 1}")
    return timeline


@pytest.mark.parametrize("sleeps", [False, True])
def test_starved_consumer(generate, sleeps):
    run = generate(pipeline([16, 5], sleeps=sleeps))
    assert alarms(run) == [("starved_consumer", "stage0" if sleeps else "helper", 550)]
    assert first(run)["subject"] == "stage1"
    assert "stage0" in first(run)["message"]
    assert ("fetch further ahead" in first(run)["advice"]) == sleeps


@pytest.mark.parametrize(
    ("stages_ms", "depth"),
    [([5, 16], 1000), ([5, 16], 1), ([5, 16], 4), ([10, 10, 2], 4), ([50, 1], 4)],
    ids=["ahead", "full queue", "deeper queue", "light last stage", "only collects"],
)
def test_healthy_pipelines(generate, stages_ms, depth):
    assert alarms(generate(pipeline(stages_ms, depth))) == []


def test_code_that_nobody_waits_for(generate):
    timeline, main = start()
    for _ in range(3):
        main.start_thread("monitor").work(900 * MS, "watch")
    main.work(1000 * MS, "solve")
    assert found(generate(timeline)) == [("hot_function", "solve", 1000)]


@pytest.mark.parametrize("summary_only", [False, True])
def test_contended_lock(generate, summary_only):
    timeline, main = start()
    threads = [main, main.start_thread("worker")]
    for turn in range(2 * STEPS):
        thread, other = threads[turn % 2], threads[1 - turn % 2]
        with thread.inside(Frame("update", file="/src/table.c", line=9)):
            if other.now > thread.now:
                thread.wait_for("table_lock", other.now - thread.now, by=other)
            with thread.holding("table_lock", caused_wait=10 * MS):
                thread.work(10 * MS)
    run = generate(timeline, summary_only=summary_only)
    assert alarms(run) == [("contended_lock", "update", 200)]
    assert (first(run)["subject"], first(run)["line"]) == ("table_lock", 9)


@pytest.mark.parametrize("in_background", [False, True])
def test_slow_io(generate, in_background):
    timeline, main = start()
    writer = main.start_thread("writer") if in_background else main
    for _ in range(STEPS):
        main.work(30 * MS, "train")
        with writer.inside("save"):
            writer.write("/data/checkpoint", 20 * MS, size=1 << 24)
    run = generate(timeline)
    assert alarms(run) == ([] if in_background else [("slow_io", "save", 400)])
    assert in_background or first(run)["subject"] == "/data/checkpoint"


@pytest.mark.parametrize("runtime_us", [100, 1000])
def test_runtime_overhead(generate, runtime_us):
    timeline, main = start()
    with timeline.repeat(200, every=1 * MS + runtime_us * US):
        main.work(1 * MS, "scale")
        main.work(runtime_us * US, "scale", Frame("GOMP_parallel", GOMP), libc("syscall"))
    assert alarms(generate(timeline)) == ([("runtime_overhead", "scale", 200)] if runtime_us == 1000 else [])


def test_sleep_in_many_places_adds_up(generate):
    timeline, main = start()
    for place in range(10):
        with main.inside(f"poll{place}"):
            main.sleep((101 if place == 3 else 100) * MS)
    assert found(generate(timeline)) == [("sleeping", "poll3", 1001)]


def test_a_diagnosis_comes_before_a_costlier_description(generate):
    timeline, main = start()
    main.work(700 * MS, "train")
    with main.inside("save"):
        main.write("/data/checkpoint", 300 * MS, size=1 << 24)
    assert found(generate(timeline)) == [("slow_io", "save", 300), ("hot_function", "train", 700)]


def test_a_lock_whose_threads_wait_for_a_core_instead(generate):
    timeline, main = start()
    threads = [main, main.start_thread("worker")]
    for turn in range(2 * STEPS):
        thread, other = threads[turn % 2], threads[1 - turn % 2]
        with thread.inside("update"):
            if other.now > thread.now:
                thread.skip_to(other.now - 1 * US)
                thread.wait_for("table_lock", 1 * US, by=other)
            with thread.holding("table_lock", caused_wait=1 * US):
                thread.work(10 * MS)
    assert alarms(generate(timeline)) == [("contended_lock", "update", 200)]


def test_a_semaphore_that_serves_as_a_lock(generate):
    timeline, main = start()
    threads = [main, main.start_thread("worker")]
    for turn in range(2 * STEPS):
        with threads[turn % 2].inside("update"):
            threads[turn % 2].wait("semaphore", until=threads[1 - turn % 2], on="cache_lock")
            threads[turn % 2].work(10 * MS, "query")
    assert alarms(generate(timeline)) == [("contended_lock", "update", 200)]


def test_a_futex_that_serves_as_a_barrier(generate):
    timeline, main = start()
    threads = [main, main.start_thread("worker")]
    for step in range(STEPS):
        for place, thread in enumerate(threads):
            thread.work((30 if step % 2 == place else 2) * MS, "refine")
        meet(threads, "futex")
    assert alarms(generate(timeline)) == [("thread_imbalance", "refine", 280)]


@pytest.mark.parametrize("parse_ms", [2, 25])
def test_a_main_thread_that_feeds_a_pool(generate, parse_ms):
    """It waits while four jobs are queued."""
    timeline, main = start()
    workers, takers = [main.start_thread("worker") for _ in range(3)], []
    for job in range(60):
        main.work(parse_ms * MS, "parse")
        if job >= 4:
            taker, taken_ns = takers[job - 4]
            with main.inside("put"):
                main.wait("condition", max(taken_ns - main.now, 0), by=taker, on="room")
        worker = workers[job % 3]
        with worker.inside("serve"):
            worker.wait("condition", until=main, on="jobs")
            takers.append((worker, worker.now))
            worker.work(30 * MS, "handle")
    for worker in workers:
        main.join(worker)
    assert alarms(generate(timeline)) == ([("starved_consumer", "parse", 905)] if parse_ms == 25 else [])


def test_a_parent_that_reads_its_childs_output(generate):
    timeline, main = start()
    main.work(100 * MS, "set_up")
    child = main.fork("solver")
    for _ in range(STEPS):
        child.work(50 * MS, "solve")
        main.wait("pipe_read", until=child)
    assert alarms(generate(timeline)) == []


def test_slow_wake_ups_are_not_the_runtimes_fault(generate):
    timeline, main = start()
    for _ in range(STEPS):
        child = main.fork("cc", latency=20 * MS)
        child.work(20 * MS, "compile")
        main.join(child.process)
    assert alarms(generate(timeline)) == []


@pytest.mark.parametrize("kind", ["child", "semaphore"])
def test_a_parent_is_not_one_of_its_workers(generate, kind):
    timeline, main = start()
    main.work(20 * MS, "set_up")
    children = [main.fork("child") for _ in range(2)]
    for child in children:
        child.work(20 * MS, "set_up")
        child.work(900 * MS, "align")
        main.wait(kind, until=child)
    assert alarms(generate(timeline)) == []


def test_downloads_side_by_side_make_no_computing_serial(generate):
    timeline, main = start()
    workers = [main.start_thread("worker") for _ in range(4)]
    for worker in workers:
        with worker.inside("download"):
            worker.sleep(200 * MS)
        main.join(worker)
    main.work(800 * MS, "train")
    assert alarms(generate(timeline)) == []


def test_a_loop_that_does_little_is_still_starved_by_its_loader(generate):
    timeline, main = start()
    worker = main.fork("worker")
    for _ in range(STEPS):
        worker.work(100 * MS, "decode")
        with main.inside("train"), main.slice(Frame("DataLoader.__next__", "", kind="REGION", source="dataloader")):
            main.wait("pipe_read", until=worker)
        main.work(1 * MS, "train")
    assert alarms(generate(timeline)) == [("starved_consumer", "decode", 1980)]


def test_workers_that_wait_for_the_next_request(generate):
    """They fetch two items ahead, and are told to stop at the end."""
    timeline, main = start()
    worker = main.fork("worker")
    with worker.inside("fetch"):
        worker.work(10 * MS)
        main.wait("pipe_read", until=worker)
        for step in range(STEPS):
            if step < STEPS - 2:
                worker.wait("pipe_read", until=main)
                worker.work(5 * MS)
            main.work(20 * MS, "train")
        worker.wait("pipe_read", until=main)
        worker.wait("semaphore", 1 * US, by=main)
        main.skip(1 * US)
    worker.work(1 * MS, "shut_down")
    main.join(worker.process)
    assert alarms(generate(timeline)) == []
