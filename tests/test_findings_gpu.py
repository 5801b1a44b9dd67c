"""Findings about copies to devices and waits for them, on generated runs."""

from contextlib import nullcontext

import pytest
from diagnoses import alarms, first
from timeline import MS, US, Frame, Timeline
from timeline.catalog import Word, line

MB = 1 << 20
UPLOAD, STEP = line("upload", "/src/app.cu", 17), line("step", "/src/app.cu", 30)


def start():
    timeline = Timeline()
    process = timeline.process()
    return timeline, process.main, process.queue()


def copy_and_compute(flags, rounds=50, copy_ms=8, size=64 * MB):
    timeline, main, queue = start()
    for _ in range(rounds):
        with main.inside(UPLOAD):
            main.launch(queue, "host to device", copy_ms * MS, size=size, flags=flags)
        main.launch(queue, "solve", 12 * MS)
        main.synchronize(queue)
    return timeline, main, queue


@pytest.mark.parametrize(
    ("flags", "options", "expected"),
    [
        (["pageable"], {}, [("pageable_copy", "upload", 200)]),
        (["pinned", "blocks"], {}, [("synchronous_copy", "upload", 400)]),
        (["pageable", "blocks"], {}, [("pageable_copy", "upload", 200), ("synchronous_copy", "upload", 200)]),
        (["pinned"], {}, []),
        (["pageable", "blocks"], {"rounds": 3}, []),
        (["pageable", "blocks"], {"copy_ms": 1, "size": 8 * MB}, []),
        (["pageable"], {"size": 4096}, []),
        (["pageable"], {"size": 1024 * MB}, []),
    ],
)
def test_copies(generate, flags, options, expected):
    run = generate(copy_and_compute(flags, **options)[0])
    assert sorted(alarms(run)) == expected
    assert not expected or first(run)["line"] == 17


def test_pageable_copies_are_compared_with_the_runs_pinned_ones(generate):
    timeline, main, queue = copy_and_compute(["pageable"])
    main.launch(queue, "device to host", 2 * MS, size=64 * MB, flags=["pinned"])
    assert alarms(generate(timeline)) == [("pageable_copy", "upload", 300)]


def test_copies_that_kernels_hide_cost_nothing(generate):
    timeline, main, queue = start()
    loader, copies = main.start_thread("loader"), main.process.queue("stream 2")
    for _ in range(50):
        with loader.inside(UPLOAD):
            loader.launch(copies, "host to device", 8 * MS, size=64 * MB, flags=["pageable", "blocks"])
        main.launch(queue, "solve", 12 * MS)
    main.synchronize(queue)
    assert alarms(generate(timeline)) == []


def wait_after_each_kernel(between=None, kernel_us=800, host_us=200, rounds=500):
    timeline, main, queue = start()
    queues = [queue, main.process.queue("stream 2") if between == "other queue" else queue]
    if between == "managed memory":
        main.process.tally("DEVICE_MEMORY", {"HEAP_ALLOCATIONS": 1}, name="GPU 0", number=Word("MEMORY_MANAGED"))
    if between == "busy device":
        main.launch(main.process.queue("stream 2"), "other", rounds * (kernel_us + host_us) * US)
    with main.inside(STEP):
        for i in range(rounds):
            main.launch(queues[i % 2], "solve", kernel_us * US)
            with (
                main.slice(Frame("MPI_Send", "/usr/lib/libmpi.so", source="mpi")) if between == "mpi" else nullcontext()
            ):
                main.synchronize(queues[i % 2])
            if between == "read":
                main.launch(queue, "device to host", 1 * US, size=8, flags=["blocks"])
            if between == "write":
                with main.slice(Frame("cuFileWrite", "/usr/lib/libcufile.so", source="io")):
                    main.work(1 * US)
            main.work(host_us * US, line("prepare", "/src/app.cu", 9))
    return timeline


def test_a_wait_before_the_next_kernel_is_needless(generate):
    run = generate(wait_after_each_kernel())
    finding = first(run)
    assert [kind for kind, *_ in alarms(run)] == ["needless_sync"]
    assert (finding["function"], finding["line"], finding["cost_ns"]) == ("step", 30, 499 * 200 * US)
    assert "after 499 waits, mostly cuStreamSynchronize in step" in finding["message"]


def test_it_costs_no_more_than_the_host_has_waited(generate):
    run = generate(wait_after_each_kernel(kernel_us=2000, host_us=8000, rounds=51))
    assert alarms(run) == [("idle_gpu", "prepare", 300), ("needless_sync", "step", 100)]


@pytest.mark.parametrize("between", ["read", "write", "mpi", "other queue", "managed memory", "busy device"])
def test_a_wait_that_may_serve_something_is_no_alarm(generate, between):
    assert alarms(generate(wait_after_each_kernel(between))) == []


def test_a_wait_between_long_kernels_is_no_alarm(generate):
    assert alarms(generate(wait_after_each_kernel(kernel_us=10_000, host_us=20, rounds=50))) == []


def two_devices(second_ms, model="H100"):
    timeline = Timeline()
    process = timeline.process()
    first_queue = process.queue(device="H100", address="0000:03:00.0")
    second_queue = process.queue(device=model, address="0000:83:00.0")
    if second_ms:
        process.main.launch(second_queue, "solve", second_ms * MS)
    process.main.launch(first_queue, "solve", 1000 * MS)
    process.main.synchronize(first_queue)
    return timeline


@pytest.mark.parametrize(("second_ms", "cost_ms", "words"), [(0, 500, "no work"), (20, 490, "only 20.0 ms of work")])
def test_an_unused_device_beside_a_busy_one(generate, second_ms, cost_ms, words):
    run = generate(two_devices(second_ms))
    assert [(kind, ms) for kind, _, ms in alarms(run)] == [("unused_gpu", cost_ms)]
    assert first(run)["message"] == f"H100 (0000:83:00.0) had {words}, while H100 (0000:03:00.0) had 1.00 s."


@pytest.mark.parametrize(("second_ms", "model"), [(900, "H100"), (0, "T400")])
def test_a_device_that_works_or_is_another_model_is_no_alarm(generate, second_ms, model):
    assert alarms(generate(two_devices(second_ms, model))) == []
