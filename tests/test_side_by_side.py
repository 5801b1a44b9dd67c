"""I/O that threads or processes do at the same time counts once."""

import pytest
from timeline import MS, US, S, Timeline

MB = 1_000_000
LAYOUTS = ["threads", "processes"]


def two_writers(layout):
    timeline = Timeline(sampling_period=4 * MS)
    first = timeline.process().main
    return timeline, [first, first.process.thread("other") if layout == "threads" else timeline.process().main]


@pytest.fixture
def finish(generate):
    def write(timeline, writers, **options):
        for writer in writers:
            writer.skip_to(4 * S)
        return generate(timeline, **options)

    return write


def rate(run, view="files", *options):
    return run.view(view, *options)[0]["bytes_per_s"]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("lag_us, covered_ms", [(0, 100), (500, 150), (1000, 200)])
def test_bursts(finish, layout, lag_us, covered_ms):
    timeline, writers = two_writers(layout)
    writers[1].skip(lag_us * US)
    with timeline.repeat(100, every=10 * MS):
        for writer in writers:
            writer.write("/data/f", 1 * MS, size=MB // 100)
    run = finish(timeline, writers)
    assert run.view("files")[0]["total_ns"] == 200 * MS
    for view in ("files", "folders", "mounts"):
        assert rate(run, view) == 2 * MB * 1000 // covered_ms


def test_a_file_for_each_process(finish):
    timeline, writers = two_writers("processes")
    for place, writer in enumerate(writers):
        writer.write(f"/data/{place}", 1 * S, size=MB)
    run = finish(timeline, writers)
    assert [rate(run, "files"), rate(run, "folders"), rate(run, "folders", "--per", "process")] == [MB, 2 * MB, MB]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_calls_without_slices(finish, layout):
    """Two checkpoints of 100 ms, of whose calls one in ten has a slice."""
    timeline, writers = two_writers(layout)
    for writer in writers:
        for start in (0, 3 * S):
            writer.skip_to(start)
            with timeline.repeat(1000, every=100 * US), writer.io_slice("write", "/data/f"):
                writer.skip(10 * US)
        writer.process.file_totals("write", "/data/f", 200 * MS, MB, during=(0, 3100 * MS), frames=["dump"])
    assert rate(finish(timeline, writers)) == pytest.approx(10 * MB, rel=0.01)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_no_timeline(finish, layout):
    timeline, writers = two_writers(layout)
    for writer in writers:
        writer.write("/data/f", 1 * S, size=MB)
    assert rate(finish(timeline, writers, summary_only=True)) == 2 * MB


@pytest.mark.parametrize("is_shared", [True, False], ids=["one file", "a file each"])
@pytest.mark.parametrize("lag, cost_ms", [(0, 1000), (1 * S, 2000)], ids=["together", "in turn"])
def test_the_cost_of_tiny_writes(finish, is_shared, lag, cost_ms):
    """Each process is in the function for a second, and in its calls for 60% of that."""
    timeline, writers = two_writers("processes")
    for place, writer in enumerate(writers):
        start, path = place * lag, "/data/f" if is_shared else f"/data/{place}"
        writer.skip(start)
        writer.work(1 * S, "dump")
        writer.process.file_totals("write", path, 600 * MS, 9_600_000, (start, writer.now), ["dump"], calls=600_000)
    finding = finish(timeline, writers).view("findings").named("tiny_writes", "kind")
    assert finding["cost_ns"] == pytest.approx(cost_ms * MS, rel=0.001)
