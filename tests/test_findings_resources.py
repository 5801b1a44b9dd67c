"""Findings about files, devices, cores and single calls, on generated runs."""

import pytest
from diagnoses import alarms, first, found
from timeline import MS, US, Frame, S, Timeline

MB = 1 << 20


def start():
    timeline = Timeline()
    return timeline, timeline.process().main


@pytest.mark.parametrize(
    ("call", "calls", "size", "kind"),
    [
        ("write", 100_000, 16, "tiny_writes"),
        ("read", 100_000, 16, "tiny_reads"),
        ("open", 100_000, 0, "metadata_storm"),
        ("write", 100, MB, None),
        ("open", 100, 0, None),
    ],
)
@pytest.mark.parametrize("in_background", [False, True])
def test_many_small_calls(generate, call, calls, size, kind, in_background):
    timeline, main = start()
    thread = main.start_thread("logger") if in_background else main
    site = Frame("dump", file="/src/out.c", line=31)
    thread.work(150 * MS, site)
    thread.process.file_totals(call, "/data/out", 150 * MS, calls * size, (0, 150 * MS), [site], calls)
    main.work(main.until(1 * S), "solve")
    run = generate(timeline)
    is_felt = kind and not in_background
    assert alarms(run) == ([(kind, "dump", 150)] if is_felt else [])
    assert not is_felt or first(run)["line"] == 31


@pytest.mark.parametrize(
    ("host_us", "kernel_us", "copy_us", "kind"),
    [(1000, 200, 0, "idle_gpu"), (30, 10, 0, "launch_bound"), (0, 100, 900, "copy_bound"), (10, 1000, 10, None)],
)
def test_devices(generate, host_us, kernel_us, copy_us, kind):
    timeline, main = start()
    queue = main.process.queue()
    for _ in range(min(2000, 100_000 // (host_us + kernel_us + copy_us))):
        main.work(host_us * US, "prepare")
        if copy_us:
            main.launch(queue, "copy", copy_us * US, size=MB)
        main.launch(queue, "saxpy", kernel_us * US)
        main.synchronize(queue)
    expected = {
        "idle_gpu": [("idle_gpu", "prepare", 82)],
        "launch_bound": [("launch_bound", "prepare", 60)],
        "copy_bound": [("copy_bound", None, 90)],
    }
    assert alarms(generate(timeline)) == expected.get(kind, [])


def test_a_kernel_can_be_the_hot_function(generate):
    timeline, main = start()
    queue = main.process.queue()
    main.launch(queue, "saxpy", 1 * S)
    main.synchronize(queue)
    assert found(generate(timeline)) == [("hot_function", "saxpy", 1000)]


@pytest.mark.parametrize("threads", [1, 4])
def test_threads_that_share_a_core(generate, threads):
    """A single thread shares it with other programs."""
    timeline, main = start()
    main.node.facts["cores"] = 1
    for thread in [main, *(main.start_thread("worker") for _ in range(threads - 1))]:
        for _ in range(100):
            thread.skip(3 * MS)
            thread.work(1 * MS, "solve")
    assert alarms(generate(timeline)) == ([("oversubscription", None, 300)] if threads == 4 else [])


@pytest.mark.parametrize("slowest_ms", [20, 610])
def test_outlier(generate, slowest_ms):
    timeline, main = start()
    for step in range(50):
        with main.call("step"):
            main.work((slowest_ms if step == 30 else 10) * MS)
    assert alarms(generate(timeline)) == ([("outlier_call", "step", 600)] if slowest_ms == 610 else [])


def test_hot_code_is_named_past_libraries(generate):
    timeline, main = start()
    template = Frame("swap<Cell>", file="/opt/gcc/include/c++/12/bits/move.h", line=200)
    main.work(300 * MS, Frame("sort_cells", file="/src/mesh.cpp", line=12), template)
    main.work(200 * MS, Frame("solve", file="/src/mesh.cpp", line=40), Frame("dgemm_", "/opt/env/lib/libblas.so"))
    rows = generate(timeline).view("findings")
    assert [(row["function"], row["line"]) for row in rows] == [("sort_cells", 12), ("solve", 40)]
    assert "solve (mostly inside dgemm_)" in rows[1]["message"]


def test_a_comprehension_is_named_by_its_function(generate):
    timeline, main = start()
    names = ["parse", "parse.<locals>.<genexpr>"]
    main.work(300 * MS, *(Frame(name, "script", "/home/user/job.py", 7, kind="PYTHON") for name in names))
    finding = first(generate(timeline))
    assert (finding["function"], finding["line"]) == ("parse", 7)
    assert "genexpr" not in finding["message"]
