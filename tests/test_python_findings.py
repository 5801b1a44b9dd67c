"""The views and findings about the GIL, the collector, event loops and start-up, on generated runs."""

import pytest
from timeline import MS, Frame, Timeline, libc, mpi_function
from timeline.python import collect, importing, installed, own, step

DESCRIPTIONS = {"hot_function", "hot_loop", "sleeping", "startup"}


def one_thread():
    timeline = Timeline()
    return timeline, timeline.process("python3").main


def first_finding(run, *columns):
    return tuple(run.view("findings")[0][column] for column in ("kind", *columns))


def alarms(run):
    return run.view("findings").names("kind") - DESCRIPTIONS


def cells(rows, *columns):
    return [tuple(row[column] for column in columns) for row in rows]


def server_beside_hog(wait_ns):
    timeline, main = one_thread()
    hog = main.start_thread("hog")
    for _ in range(50):
        with main.inside(own("serve", 20)):
            main.work(1 * MS)
            hog.wait("gil", until=main, on="gil")
            main.sleep(3 * MS)
            hog.work(hog.until(main.now + wait_ns), own("fold", 7))
            main.wait("gil", until=hog, on="gil")
    hog.work(1 * MS, own("fold", 7))
    main.join(hog)
    main.work(1 * MS, own("serve", 21))
    return timeline


@pytest.mark.parametrize(("module", "named"), [("numpy.core.overrides", "rank_rows"), ("__main__", "sort")])
def test_code_from_a_string_belongs_to_the_owner_of_its_module(generate, module, named):
    timeline, main = one_thread()
    main.work(500 * MS, own("rank_rows", 6), Frame("sort", module, "<generated>", 200, kind="PYTHON"))
    assert first_finding(generate(timeline), "function") == ("hot_function", named)


def test_gil_names_the_holder(generate):
    run = generate(server_beside_hog(5 * MS))
    assert cells(
        run.view("gil")[:1], "waiter", "line", "waits", "wait_ns", "holder", "holder_function", "holder_line"
    ) == [("python3", 20, 50, 250 * MS, "hog", "fold", 7)]
    assert cells(run.view("gil", "--to", "0.09")[:1], "waits", "wait_ns") == [(10, 50 * MS)]
    assert first_finding(run, "function", "line") == ("gil_contention", "fold", 7)


def test_threads_that_take_turns_would_run_side_by_side(generate):
    timeline, main = one_thread()
    pool = [main.start_thread(f"pool_{number}") for number in range(2)]
    for turn in range(80):
        runner, other = pool[turn % 2], pool[1 - turn % 2]
        runner.wait("gil", None, own("score", 3), libc("pthread_cond_timedwait"), until=other, on="gil")
        runner.work(5 * MS, own("score", 3))
    for thread in pool:
        main.join(thread)
    assert first_finding(generate(timeline), "function", "cost_ns") == ("gil_contention", "score", 200 * MS)


def test_short_waits_for_the_gil_are_no_alarm(generate):
    assert "gil_contention" not in alarms(generate(server_beside_hog(MS // 10)))


def test_gil_waits_that_nobody_waits_for_are_no_alarm(generate):
    timeline, main = one_thread()
    logger = main.start_thread("logger")
    for _ in range(50):
        logger.wait("sleep", 4 * MS, own("log"), libc("clock_nanosleep"))
        main.work(9 * MS, own("solve"))
        logger.wait("gil", until=main, on="gil")
    main.work(9 * MS, own("solve"))
    run = generate(timeline)
    assert run.view("gil")[0]["wait_ns"] == 250 * MS
    assert "gil_contention" not in alarms(run)


@pytest.mark.parametrize(
    ("generation", "freed", "advice"), [(0, 0, "gc.disable()"), (0, 600, "cycles"), (2, 0, "calls gc.collect()")]
)
def test_collector(generate, generation, freed, advice):
    timeline, main = one_thread()
    for _ in range(20):
        main.work(6 * MS, own("load", 3))
        collect(main, 4 * MS, own("load", 4), installed("parse", "yaml"), generation=generation, freed=freed)
    run = generate(timeline)
    assert cells(run.view("gc"), "function", "line", "generation", "pauses", "pause_ns", "freed") == [
        ("load", 4, generation, 20, 80 * MS, 20 * freed)
    ]
    assert first_finding(run, "function", "line", "cost_ns") == ("garbage_collection", "load", 4, 80 * MS)
    assert advice in run.view("findings")[0]["advice"]


def test_collections_during_imports_are_start_up(generate):
    timeline, main = one_thread()
    with main.inside(own("<module>", 2)), importing(main, "torch"):
        main.work(100 * MS)
        collect(main, 100 * MS)
    assert not alarms(generate(timeline))


def event_loop(tasks, ns, does):
    timeline, main = one_thread()
    for task in [*tasks] * 5:
        with step(main, "handle", task), main.inside(own("handle", 9), own("look_up", 5)):
            getattr(main, does)(ns)
    with step(main, "main", 99):
        main.skip(1000)
    return timeline


def test_blocking_calls_would_overlap(generate):
    run = generate(event_loop(range(1, 5), 10 * MS, "sleep"))
    assert cells(run.view("asyncio")[:1], "task", "steps", "blocked_ns", "delaying_ns", "function", "call") == [
        ("handle", 20, 200 * MS, 200 * MS, "look_up", "clock_nanosleep")
    ]
    assert first_finding(run, "function", "line", "cost_ns") == ("blocked_event_loop", "look_up", 5, 150 * MS)


def test_only_long_computations_hold_a_loop(generate):
    assert "ProcessPoolExecutor" in generate(event_loop((1, 2), 50 * MS, "work")).view("findings")[0]["advice"]
    assert not alarms(generate(event_loop((1, 2), 10 * MS, "work")))


def test_a_lone_task_delays_nobody(generate):
    timeline, main = one_thread()
    for _ in range(5):
        with step(main, "main", 1), main.inside(own("main")):
            main.sleep(50 * MS)
    run = generate(timeline)
    assert cells(run.view("asyncio"), "holds_loop", "delaying_ns") == [(True, 0)]
    assert not alarms(run)


def starting():
    timeline, main = one_thread()
    with main.inside(own("<module>", 2)), importing(main, "torch"):
        main.work(200 * MS)
        with importing(main, "numpy.linalg"):
            main.work(100 * MS, libc("dlopen"))
        with importing(main, "torch.nn"):
            main.work(100 * MS)
    with main.inside(own("train", 8), installed("_compile", "torch._dynamo.convert_frame")), importing(main, "sympy"):
        main.work(150 * MS)
    main.work(50 * MS, own("train", 9))
    return timeline, main


def test_start_up(generate):
    run = generate(starting()[0])
    assert cells(run.view("startup"), "phase", "name", "total_ns", "self_ns", "line") == [
        ("import", "torch", 400 * MS, 300 * MS, 2),
        ("compile", "torch.compile", 150 * MS, 150 * MS, 8),
        ("import", "numpy", 100 * MS, 100 * MS, 2),
    ]
    assert first_finding(run, "subject", "line", "cost_ns") == ("startup", "import torch", 2, 550 * MS)


def test_start_up_of_native_programs_counts_once(generate):
    timeline = Timeline()
    for rank in timeline.ranks(4):
        rank.work(100 * MS, Frame("_start", "/lib64/ld-linux-x86-64.so.2"), "fill_tables")
        rank.work(300 * MS, "main", mpi_function("MPI_Init"))
        rank.work(100 * MS, "main", "solve")
    run = generate(timeline)
    assert cells(run.view("startup"), "phase", "total_ns") == [("mpi", 1200 * MS), ("loading", 400 * MS)]
    assert first_finding(run, "subject", "cost_ns") == ("startup", "MPI_Init", 400 * MS)


def test_timeline(generate):
    timeline, main = starting()
    hog = main.start_thread("hog")
    hog.work(5 * MS, own("fold", 7))
    main.wait("gil", until=hog)
    with step(main, "handle", 1):
        collect(main, 4 * MS, own("load", 4), generation=1)
    shown = "coalesce(extract_arg(arg_set_id, 'debug.line'), extract_arg(arg_set_id, 'debug.holder_ran'), '')"
    exact, phases = generate(timeline).sql(
        f"select name, dur, {shown} from slice where category in ('gil', 'gc', 'asyncio') order by name",
        "select name, depth from slice where category = 'startup' order by ts",
    )
    assert exact == [
        ("GIL wait", 5 * MS, "fold (script.py:7)"),
        ("garbage collection", 4 * MS, "load (script.py:4)"),
        ("handle", 4 * MS, ""),
    ]
    assert phases == [("import torch", 0), ("import numpy.linalg", 1), ("import torch.nn", 1), ("torch.compile", 0)]
