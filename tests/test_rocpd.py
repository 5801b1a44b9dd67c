"""`kymo export --format rocpd`, on generated runs."""

import json
import resource
import sqlite3

import pytest
from harness import assert_refused
from timeline import MS, US, Timeline
from timeline.catalog import Frame, Word

TABLES = """metadata string info_node info_process info_thread info_agent info_queue info_stream info_pmc
    info_code_object info_kernel_symbol track event arg pmc_event region sample kernel_dispatch memory_copy
    memory_allocate"""
TRACED = "select name, start - {0}, end - {0} from regions where category != 'timer_sampling' order by start, end desc"
SAMPLED = TRACED.replace("!=", "=") + ", stack_id"


class Database:
    """AMD's views join by id and guid, so a row that names nothing of its own part would vanish from them."""

    def __init__(self, run, *options):
        self.path = run.kymo.folder / "run.db"
        result = run.kymo("export", run.folder, "--format", "rocpd", "-o", self.path, *options)
        assert result.returncode == 0, result.stderr
        self.said, self.connection = result.stderr, sqlite3.connect(self.path)
        assert self("pragma foreign_key_check") == []
        ((self.start,),) = self("select min(init) from processes")

    def __call__(self, query):
        return self.connection.execute(query.format(getattr(self, "start", 0))).fetchall()


def nested():
    timeline = Timeline()
    main = timeline.process().main
    with main.call("main"):
        main.work(2 * MS, "prepare")
        with main.region("phase", size=-3, ratio=0.5, label="it's", done=True):
            main.instant("halfway")
            main.read("/data/in", 4 * MS, 100)
        main.work(4 * MS, "finish")
    return timeline


def test_regions(generate):
    database = Database(generate(nested()))
    assert database(TRACED) == [("main", 0, 10 * MS), ("read", 2 * MS, 6 * MS), ("phase", 2 * MS, 6 * MS)]
    family = """select a.name, a.category, b.name, a.pid, a.tid from regions a
        left join regions b on b.stack_id = a.parent_stack_id
        where a.category != 'timer_sampling' order by a.stack_id"""
    assert database(family) == [
        ("main", "host", None, 100, 100),
        ("phase", "user", "main", 100, 100),
        ("read", "io", "phase", 100, 100),
    ]
    assert database("select name, type, value from region_args order by name") == [
        ("done", "bool", "true"),
        ("label", "string", "it's"),
        ("path", "string", "/data/in"),
        ("ratio", "double", "0.5"),
        ("size", "int64_t", "-3"),
    ]
    assert database("select name, timestamp - {} from samples where category = 'user'") == [("halfway", 2 * MS)]


def test_schema(generate):
    database = Database(generate(nested()))
    facts = dict(database("select tag, value from rocpd_metadata"))
    assert [facts[f"schema_version{part}"] for part in ("", "_major", "_minor", "_patch")] == ["3.0.0", *"300"]
    assert facts["uuid"] == "_" + facts["guid"].replace("-", "_")
    names = {name for (name,) in database("select name from sqlite_master where type = 'table'")}
    assert names == {f"rocpd_{table}{facts['uuid']}" for table in TABLES.split()}
    views = [name for (name,) in database("select name from sqlite_master where type = 'view'")]
    assert len(views) == 41
    for view in views:
        database(f"select * from {view}")
    assert database("select distinct guid from rocpd_region") == [(facts["guid"],)]


def test_samples_are_regions_on_a_track_of_their_own(generate):
    timeline = Timeline()
    main = timeline.process().main
    with main.inside("main"):
        for ns, function in ((1, "a"), (2, "a"), (3, "b")):
            main.event("SAMPLE", ns * MS, id=main.stack(function), value=MS)
        main.skip(3 * MS)
        main.block(5 * MS, "poll")
        main.event("SAMPLE", 50 * MS, id=main.stack("b"), value=MS)
    database = Database(generate(timeline))
    spans = [
        ("main", 0, 8),
        ("a", 0, 2),
        ("b", 2, 3),
        ("poll", 3, 8),
        ("[blocked]", 3, 8),
        ("main", 49, 50),
        ("b", 49, 50),
    ]
    assert database(SAMPLED) == [(name, start * MS, end * MS) for name, start, end in spans]
    assert database("select name, count(*) from samples group by 1") == [("Thread (S) 100", 7)]
    assert json.loads(database("select call_stack from regions where name = 'a'")[0][0])["name"] == "a"


def test_time_range(generate):
    run = generate(nested())
    database = Database(run, "--from", "0.003", "--to", "0.007")
    assert database(TRACED) == [("main", 3 * MS, 7 * MS), ("read", 3 * MS, 6 * MS), ("phase", 3 * MS, 6 * MS)]
    assert database("select min(start) - {0}, max(end) - {0} from regions_and_samples") == [(3 * MS, 7 * MS)]
    assert Database(run, "--from", "0.006")(TRACED) == [("main", 6 * MS, 10 * MS)]
    assert Database(run, "--to", "0.002")(TRACED) == [("main", 0, 2 * MS)]


def gpu_work():
    timeline = Timeline(sampling_period=None)
    process = timeline.process()
    first, second = process.queue(), process.queue("stream 2", "GPU 1")
    feeder = process.thread("feeder")
    with process.main.slice(first.api_call("cudaSetDevice"), [("device", "INT", 1)]):
        pass
    for name, arguments in (
        ("cudaMalloc", [("bytes", "AMOUNT", 4096)]),
        ("cudaMallocHost", [("bytes", "AMOUNT", 64)]),
        ("cudaFree", [("pointer", "POINTER", 0x7000)]),
        ("cudaFree", [("pointer", "POINTER", 0)]),
    ):
        with process.main.slice(first.api_call(name), arguments):
            process.main.skip(US)
    feeder.launch(first, "host to device", 1 * MS, size=4096)
    feeder.launch(first, "scale", 3 * MS)
    feeder.launch(second, "device to host", 2 * MS, size=8)
    shape = zip(["grid_x", "grid_y", "grid_z", "block_x", "block_y", "block_z"], [4, 2, 1, 64, 1, 1])
    kernel = second.catalog.function(Frame("sum", module="", kind="OPERATION", source="gpu"))
    fields = {"operation.kind": Word("OPERATION_KERNEL"), "operation.duration_ns": MS}
    second.event("OPERATION", 4 * MS, [(name, "UINT", size) for name, size in shape], id=kernel, **fields)
    return timeline


def test_devices(generate):
    database = Database(generate(gpu_work()))
    assert database("select type, absolute_index, type_index, name from rocpd_info_agent") == [
        ("CPU", 0, 0, "CPU"),
        ("GPU", 1, 0, "GPU 0"),
        ("GPU", 2, 1, "GPU 1"),
    ]
    kernels = "name, tid, agent_type_index, stream, start - {}, duration, grid_x, grid_y, workgroup_x, region"
    assert database(f"select {kernels} from kernels order by name") == [
        ("scale", 101, 0, "stream 1", 1 * MS, 3 * MS, 0, 0, 0, ""),
        ("sum", 100, 1, "stream 2", 3 * MS, 1 * MS, 256, 2, 64, ""),
    ]
    assert database("select name, src_device, dst_device, size, duration from memory_copies order by size") == [
        ("MEMORY_COPY_DEVICE_TO_HOST", "GPU 1", "CPU", 8, 2 * MS),
        ("MEMORY_COPY_HOST_TO_DEVICE", "CPU", "GPU 0", 4096, 1 * MS),
    ]
    assert database("select type, agent_name, size, address, duration from memory_allocations order by start") == [
        ("ALLOC", "GPU 1", 4096, None, US),
        ("ALLOC", "CPU", 64, None, US),
        ("FREE", "GPU 1", 0, 0x7000, US),
    ]
    linked = "select a.name, b.name from regions a join {} b using (stack_id) order by 2"
    assert database(linked.format("kernels")) == [("cuLaunchKernel", "scale")]
    assert [row[0] for row in database(linked.format("memory_copies"))] == ["cuMemcpyAsync"] * 2
    assert database("select * from top_kernels") == [("scale", 1, 3000, 3000, 75), ("sum", 1, 1000, 1000, 25)]
    assert database("select GpuTime, WallTime, Busy from busy where type = 'GPU' order by agent_id") == [
        (4 * MS, 4 * MS, 1),
        (1 * MS, 4 * MS, 0.25),
    ]


def test_work_keeps_a_thread_that_is_filtered_out(generate):
    database = Database(generate(gpu_work()), "--thread", "100")
    assert database("select name, tid from kernels order by 1") == [("scale", 101), ("sum", 100)]
    assert database("select distinct tid from regions") == [(100,)]


def test_counters(generate):
    timeline = Timeline()
    first, _ = timeline.process(), timeline.process("other")
    first.counter("process.resident_memory", {MS: 2e6, 2 * MS: 3e6}, "bytes")
    first.main.counter("queue length", {MS: 7})
    first.node.counter("gpu1.power", {MS: 250}, "W")
    readings = """select string, units, agent.name, timestamp - {}, value from rocpd_pmc_event
        join rocpd_sample sample using (event_id) join rocpd_track track on track.id = track_id
        join rocpd_string name on name.id = name_id join rocpd_info_pmc pmc on pmc.id = pmc_id
        join rocpd_info_agent agent on agent.id = agent_id order by 1, 4"""
    database = Database(generate(timeline))
    assert database("select name, category from samples") == [("queue length", "counter")]
    assert database(readings) == [
        ("device_power [1]", "W", "GPU 1", MS, 250),
        ("process_physical_memory", "MB", "CPU", MS, 2),
        ("process_physical_memory", "MB", "CPU", 2 * MS, 3),
        ("queue length", "", "CPU", MS, 7),
    ]


def job(count):
    timeline = Timeline(sampling_period=None)
    timeline.node("left")
    timeline.node("right")
    timeline.ranks(count).barrier(1 * MS)
    return timeline


def test_each_process_is_a_part(generate):
    run = generate(job(4))
    calls = """select hostname, pid, count(*), sum(duration) from regions join processes using (guid, nid, pid)
        where category = 'mpi' group by guid order by 1, 2"""
    assert Database(run)(calls) == [(host, pid, 1, MS) for host in ("left", "right") for pid in (100, 101)]
    chosen = Database(run, "--rank", "2")
    assert chosen(calls) == [("right", 100, 1, MS)]
    assert chosen("select id, extdata from rocpd_info_process") == [(100, '{"rank":2,"ranks":4}')]
    twice = Database(run, run.folder)
    assert twice("select count(distinct guid) from regions") == [(8,)]


def test_many_processes_share_a_part(generate):
    database = Database(generate(job(300)))
    assert "--rank" in database.said
    assert database("select count(distinct guid), count(distinct nid || ' ' || pid) from regions") == [(1, 300)]


def test_names_that_are_no_text(kymo):
    (kymo.folder / "script").write_bytes(b"echo > a\xfe; echo > a\xff")
    database = Database(kymo.record("sh", "script", flags=["--io"]))
    paths = {value for (value,) in database("select value from region_args where name = 'path'")}
    assert f"{kymo.folder}/a\ufffd" in paths


def long_run(detail_budget=0):
    timeline = Timeline(sampling_period=None)
    main = timeline.process().main
    main.node.detail_budget = detail_budget
    with timeline.repeat(20_000, every=MS), main.call("step"):
        main.skip(MS // 2)
    return timeline


def test_a_thinned_run_says_what_it_lacks(generate):
    database = Database(generate(long_run(detail_budget=2000)))
    assert "it lacks the events of" in database.said
    gaps = [json.loads(value) for (value,) in database("select value from rocpd_metadata where tag = 'gap'")]
    ((kept,),) = database("select count(*) from regions")
    assert 0 < kept < 20_000
    assert kept == pytest.approx(20_000 - sum(gap["end"] - gap["start"] for gap in gaps) / MS, abs=2 * len(gaps))
    assert "--summary-only" in Database(generate(nested(), summary_only=True)).said


def test_a_failure_keeps_the_old_file(kymo, generate):
    run, old = generate(long_run()), kymo.folder / "out" / "run.db"
    old.parent.mkdir()
    old.write_text("old")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))

    result = kymo("export", run.folder, "--format", "rocpd", "-o", old, preexec_fn=limit)
    assert_refused(result, 1, "too large")
    assert [(path.name, path.read_text()) for path in old.parent.iterdir()] == [("run.db", "old")]


def test_pipes_and_odd_names(kymo, generate):
    run = generate(nested())
    assert kymo("export", run.folder, "--format", "rocpd", "-o", "-").stdout.startswith("SQLite format 3")
    assert kymo("export", run.folder, "--format", "rocpd", "-o", "file:a?b").returncode == 0
    assert (kymo.folder / "file:a?b").read_bytes().startswith(b"SQLite format 3")
