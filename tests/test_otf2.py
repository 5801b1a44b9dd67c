"""`kymo export --format otf2`. Every trace is validated and read by otf2-print."""

import re
import resource

import pytest
from harness import assert_refused, execute
from otf2_trace import Trace
from test_rocpd import gpu_work, job, long_run, nested
from timeline import MS, US, Timeline
from timeline.catalog import Frame, Word, line


def in_ms(spans):
    return [(path.partition(" ")[2], start / MS, end / MS) for path, start, end in spans]


def test_calls_and_their_arguments(generate):
    timeline = nested()
    trace = Trace(generate(timeline))
    assert in_ms(trace.spans[0]) == [
        ("", 0, 10),
        ("main", 0, 10),
        ("main prepare", 0, 2),
        ("main phase", 2, 6),
        ("main phase halfway", 2, 2),
        ("main phase read", 2, 6),
        ("main phase read [blocked]", 2, 6),
        ("main finish", 6, 10),
    ]
    arguments = {f["Calling Context"]: f["attributes"] for _, _, f in trace.events[0] if "attributes" in f}
    assert arguments == {
        "phase": {"size": "-3", "ratio": "0.5", "label": "it's", "done": "1"},
        "read": {"path": "/data/in"},
    }
    kinds = {
        r["Name"]: (r["Role"], r["Paradigm"]) for r in trace.definitions["REGION"].values() if r["Name"] == "phase"
    }
    assert kinds == {"phase": ("CODE", "USER")}


def test_samples_stand_for_the_time_before_them(generate):
    timeline = Timeline()
    main = timeline.process().main
    with main.inside("main"):
        for ns, frame in ((1, line("a", "/src/a.c", 7)), (2, line("a", "/src/a.c", 9)), (3, "b")):
            main.event("SAMPLE", ns * MS, id=main.stack(frame), value=MS)
        main.skip(3 * MS)
        main.block(5 * MS, "poll")
        main.event("SAMPLE", 50 * MS, id=main.stack("b"), value=MS)
    main.counter("queue length", {MS + MS // 2: 7})
    main.skip_to(50 * MS)
    trace = Trace(generate(timeline))
    assert in_ms(trace.spans[0])[1:] == [
        ("main", 0, 8),
        ("main a", 0, 2),
        ("main b", 2, 3),
        ("main poll", 3, 8),
        ("main poll [blocked]", 3, 8),
        ("main", 49, 50),
        ("main b", 49, 50),
    ]
    timed = [(ns, f["Calling Context"]) for _, ns, f in trace.events[0] if f.get("Interrupt Generator") == "CPU time"]
    assert len(timed) == 4 and timed[:2] == [(0, "a@a.c:7"), (MS, "a@a.c:9")]
    assert [ns for kind, ns, _ in trace.events[0] if kind == "METRIC"] == [MS + MS // 2]


def test_time_range(generate):
    trace = Trace(generate(nested()), "--from", "0.003", "--to", "0.007")
    assert in_ms(trace.spans[0]) == [
        ("", 0, 4),
        ("main", 0, 4),
        ("main phase", 0, 3),
        ("main phase read", 0, 3),
        ("main phase read [blocked]", 0, 3),
        ("main finish", 3, 4),
    ]


def exchange():
    timeline = Timeline()
    first, second = ranks = timeline.ranks(2)
    request = second.irecv(first, 1 * MS, tag=4)
    with first.inside("main", "step"):
        first.send(second, 2 * MS, size=100, tag=3)
        sent = first.isend(second, 1 * MS, size=50, tag=4)
        first.wait(sent, 1 * MS)
    second.recv(first, 2 * MS, tag=3)
    second.wait(request, 1 * MS)
    ranks.collective("MPI_Allreduce", 1 * MS, size=8)
    return timeline


def test_messages_and_collectives(generate):
    trace = Trace(generate(exchange()))
    assert trace.messages() == [(0, 1, 0, 3, 100), (0, 1, 0, 4, 50)]
    assert trace.collectives(1) == [("ALLREDUCE", 0, "NONE", 8, 8)]
    both = [("MPI_COLLECTIVE_BEGIN", 4 * MS), ("MPI_COLLECTIVE_END", 5 * MS)]
    assert trace.records(0) == [("MPI_SEND", 0), ("MPI_ISEND", 2 * MS), ("MPI_ISEND_COMPLETE", 4 * MS), *both]
    assert trace.records(1) == [("MPI_IRECV_REQUEST", 0), ("MPI_RECV", 3 * MS), ("MPI_IRECV", 4 * MS), *both]
    assert in_ms(trace.spans[0])[1:4] == [("main", 0, 4), ("main step", 0, 4), ("main step MPI_Send", 0, 2)]
    (region,) = (r for r in trace.definitions["REGION"].values() if r["Name"] == "MPI_Allreduce")
    assert (region["Role"], region["Paradigm"], region["File"]) == ("COLL_ALL2ALL", "MPI", "MPI")


def test_no_record_lacks_its_partner(generate):
    run = generate(exchange())
    late = Trace(run, "--from", "0.0005")
    assert late.messages() == [(0, 1, 0, 4, 50)] and "1 message or collective appears only as calls" in late.said
    assert late.records(1)[0] == ("MPI_RECV", 3500 * US)
    alone = Trace(run, "--rank", "1")
    assert alone.records(0) == [] and "3 messages or collectives" in alone.said
    assert alone.locations()[0][2] == "MPI Rank 1"
    received = next(f for kind, _, f in alone.events[0] if kind == "LEAVE" and f["Calling Context"] == "MPI_Recv")
    assert received["attributes"] == {"peer": "0", "tag": "3", "received_bytes": "100"}
    twice = Trace(run, run.folder)
    assert [place[2][-1] for place in twice.locations()] == list("0101") and len(twice.messages()) == 2


def test_ranks_are_numbered_across_nodes(generate):
    trace = Trace(generate(job(70)))
    nodes = ["node::left"] * 35 + ["node::right"] * 35
    assert [place[2:] for place in trace.locations()] == [(f"MPI Rank {i}", node) for i, node in enumerate(nodes)]
    assert trace.members(0) == list(range(70))
    assert trace.collectives(69) == [("BARRIER", 0, "NONE", 0, 0)]


def test_ranks_are_numbered_within_their_communicator(generate):
    timeline = Timeline()
    _, first, _, second = timeline.ranks(4)
    group = ("communicator", "UINT", 77)
    message, arguments = second.start_send(first, 8, 5)
    with second.mpi_call("MPI_Send", MS, [group, *arguments]) as closing:
        closing += [("sent_bytes", "AMOUNT", 8), ("completes", "KEY", message.identity)]
    first.recv(second, MS, tag=5)
    for rank in (first, second):
        joining = [group, ("root", "INT", 3), ("members", "INT", 2), ("collective", "KEY", 1 << 40)]
        with rank.mpi_call("MPI_Bcast", MS, joining) as closing:
            closing.append(("completes", "KEY", 1 << 40))
    trace = Trace(generate(timeline))
    assert trace.members(1) == [1, 3] and trace.messages() == [(3, 1, 1, 5, 8)]
    assert trace.collectives(1) == [("BCAST", 1, 1, 0, 0)]


def test_real_messages(mpi):
    trace = Trace(mpi.record(mpi.ranks, "messages"))
    both = [(2, 8)] + [(3, 12)] * 4 + [(5, 20)] * 3 + [(7, 28)]
    onward = [(0, 1, 0, *message) for message in [*both, (13, 52)] + [(100, 400)] * 10]
    assert trace.messages() == [*onward, (0, 1, 1, 11, 44), *((1, 0, 0, *message) for message in both)]
    assert trace.members(1) == [0, 1]
    posted = [fields for rank, fields in trace.of_ranks("MPI_IRECV_REQUEST") if rank == 1]
    assert len(posted) == 8
    assert "only as calls" not in trace.said


@pytest.mark.slow
@pytest.mark.parametrize("mpi", ["mpich"], indirect=True)
def test_real_collectives(mpi):
    found = Trace(mpi.record(mpi.ranks, "collectives", count=3)).collectives(1)
    assert found[:3] == [("BCAST", 0, 1, 40, 0), ("REDUCE", 0, 0, 24, 0), ("ALLREDUCE", 0, "NONE", 28, 28)]
    later = "GATHER SCATTERV ALLGATHERV ALLTOALL ALLTOALLW REDUCE_SCATTER ALLREDUCE"
    assert " ".join(row[0] for row in found[3:]) == later


def test_devices(generate):
    timeline = gpu_work()
    trace = Trace(generate(timeline))
    assert [place[:3] for place in trace.locations()[2:]] == [
        ("stream 1", "ACCELERATOR_STREAM", "GPU 0"),
        ("stream 2", "ACCELERATOR_STREAM", "GPU 1"),
    ]
    assert trace.locations()[3][3] == "device::GPU 1"
    assert trace.spans[2] == [("host to device", 0, 1 * MS), ("scale", 1 * MS, 4 * MS)]
    assert trace.events[2][1][2]["attributes"] == {"bytes": "4096"}
    kinds = {r["Name"]: (r["Role"], r["Paradigm"]) for r in trace.definitions["REGION"].values()}
    assert (kinds["scale"], kinds["host to device"]) == (("FUNCTION", "CUDA"), ("DATA_TRANSFER", "CUDA"))


def test_work_that_overlaps_gets_another_location(generate):
    timeline = Timeline(sampling_period=None)
    process = timeline.process()
    queue = process.queue()
    for name, start in (("first", 0), ("second", 1), ("third", 3)):
        fields = {"operation.kind": Word("OPERATION_KERNEL"), "operation.duration_ns": 2 * MS}
        kernel = queue.catalog.function(Frame(name, module="", kind="OPERATION", source="gpu"))
        queue.event("OPERATION", (start + 2) * MS, id=kernel, **fields)
    trace = Trace(generate(timeline))
    assert [place[0] for place in trace.locations()[1:]] == ["stream 1", "stream 1 (2)"]
    assert trace.spans[1] == [("first", 0, 2 * MS), ("third", 3 * MS, 5 * MS)]
    assert trace.spans[2] == [("second", 1 * MS, 3 * MS)]


def test_metrics(generate):
    timeline = Timeline()
    first, second = timeline.process(), timeline.process("other")
    second.counter("process.resident_memory", {MS: 2000, 2 * MS: 3000}, "bytes", holds=True)
    first.node.counter("gpu1.power", {MS: 250}, "W")
    trace = Trace(generate(timeline))
    readings = [
        (
            ns,
            *re.findall(r'"(.*)" <\d+>; DOUBLE; (\d+)', f["text"])[0],
            trace.definitions["METRIC_INSTANCE"][f["Metric"]],
        )
        for events in trace.events.values()
        for kind, ns, f in events
        if kind == "METRIC"
    ]
    assert [(*reading[:3], re.findall(r'Scope: (\w+) "(\w+)', reading[3]["text"])[0]) for reading in readings] == [
        (MS, "gpu1.power", "250", ("SYSTEM_TREE_NODE", "node")),
        (MS, "process.resident_memory", "2000", ("LOCATION_GROUP", "other")),
        (2 * MS, "process.resident_memory", "3000", ("LOCATION_GROUP", "other")),
    ]
    members = [(member["Unit"], member["Mode"]) for member in trace.definitions["METRIC_MEMBER"].values()]
    assert members == [("W", "ABSOLUTE_POINT"), ("bytes", "ABSOLUTE_NEXT")]


def test_a_thinned_run_says_what_it_lacks(generate):
    trace = Trace(generate(long_run(detail_budget=2000)))
    assert "it lacks the events of" in trace.said and 1 < len(trace.spans[0]) < 20_000


def test_only_an_older_trace_is_replaced(kymo, generate):
    small, large, out = generate(nested()), generate(job(4)), kymo.folder / "out"
    Trace(large, output="out/a.otf2")
    Trace(small, output="out/a.otf2")
    assert sorted(path.name for path in out.rglob("*")) == ["0.def", "0.evt", "a", "a.def", "a.otf2"]
    (out / "b").mkdir()
    (out / "b/thesis.tex").touch()
    (out / "c.def").touch()
    for name, stranger in (("b", "out/b,"), ("c", "out/c.def,")):
        assert_refused(kymo("export", small.folder, "--format", "otf2", "-o", f"out/{name}.otf2"), 1, stranger)
    assert_refused(kymo("export", small.folder, "--format", "otf2", "-o", "-"), 2, "several files")
    assert_refused(kymo("export", small.folder, "--format", "otf2", "-o", "out/c.def"), 1, "cannot write out/c.def")


@pytest.mark.parametrize("limit", [100, 100_000])
def test_a_failure_keeps_the_old_trace(kymo, generate, limit):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in (kymo.folder / "trace").rglob("*")}

    Trace(generate(nested()))
    old, run = contents(), generate(long_run())
    limited = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))}
    assert_refused(kymo("export", run.folder, "--format", "otf2", "-o", "trace", **limited), 1, "cannot write trace")
    assert contents() == old


def test_a_run_writes_it_beside_the_capture(kymo):
    run = kymo.record("sh", "-c", "sleep 0.01; true", flags=["--export", "otf2"])
    printed = execute(["otf2-print", "--warnings-as-errors", "-G", run.folder / "otf2/traces.otf2"])
    assert printed.returncode == 0 and len(re.findall("^LOCATION_GROUP", printed.stdout, re.MULTILINE)) == 2
    assert len(Trace(run).locations()) == 2
