"""What the tests of GPU back ends share."""

import collections

from harness import MS, ROOT, conda_prefix

STAND_INS = ROOT / "tests" / "stand_ins"
SCALE = "scale(float*, int)"
MODES = ["correlation", "flows"]
Link = collections.namedtuple("Link", "start end delay_ns")
CORRELATED = """select {} from slice call join args using (arg_set_id)
    join gpu_slice work on extract_arg(work.arg_set_id, 'event_id') = cast(args.int_value as text)
    where flat_key = 'gpu_correlation.render_stage_{}_event_ids'"""
DEPENDENT = """select a.name, b.name, b.ts - a.ts from gpu_slice a
    join gpu_slice b on extract_arg(b.arg_set_id, 'waits_for') = extract_arg(a.arg_set_id, 'event_id')"""
FLOWING = """select a.name, b.name, b.ts - a.ts + {} from flow join slice a on a.id = slice_out
    join slice b on b.id = slice_in where {}"""
CUDA_PACKAGES = "cuda-cupti-dev cuda-nvtx-dev cuda-nvml-dev cuda-cudart-dev cuda-crt-dev_linux-64 cuda-version=12.9"


def cuda_toolkit():
    return conda_prefix(*CUDA_PACKAGES.split()) / "targets" / "x86_64-linux"


def links(run, mode):
    """The work, and its links from launches, to waits, and to other work. A wait's time is its end."""
    trace = run.folder / f"{mode}.pftrace"
    assert run.kymo("export", run.folder, "--gpu-links", mode, "-o", trace).returncode == 0
    if mode == "correlation":
        queries = [
            "select name, count(*) from gpu_slice group by 1",
            CORRELATED.format("call.name, work.name, work.ts - call.ts", "submission"),
            CORRELATED.format("work.name, call.name, call.ts + call.dur - work.ts", "wait"),
            DEPENDENT,
        ]
    else:
        queries = [
            "select name, count(*) from slice where category = 'gpu' and dur > 0 group by 1",
            FLOWING.format(0, "a.category != 'gpu' and b.category = 'gpu'"),
            FLOWING.format("b.dur", "a.category = 'gpu' and b.category != 'gpu'"),
            FLOWING.format(0, "a.category = 'gpu' and b.category = 'gpu'"),
        ]
    work, *found = run.sql(*queries, trace=trace)
    assert all(Link(*row).delay_ns > 0 for rows in found for row in rows)
    return dict(work), *(collections.Counter(row[:2] for row in rows) for rows in found)


def assert_streams(run, api):
    launch = f"{api}LaunchKernel"
    for mode in MODES:
        work, launches, waits, _ = links(run, mode)
        assert work == dict.fromkeys([SCALE, "marked", "last", "host to device"], 1)
        assert launches == {(f"{api}MemcpyAsync" if " to " in name else launch, name): 1 for name in work}
        on_stream = {(name, f"{api}StreamSynchronize"): 1 for name in (SCALE, "host to device")}
        assert waits == {("marked", f"{api}EventSynchronize"): 1, **on_stream}
    assert_arguments(run, api)
    rows = run.view("gpu")
    assert (rows.named("last")["total_ns"], rows.named("host to device")["bytes"]) == (100_000, 1000)
    assert rows.named("host to device")["delay_ns"] < 50 * MS
    assert (run.health()["lost_events"], run.health()["hooks_missed"]) == (0, 0)


def assert_arguments(run, api):
    keys = ", ".join(f"extract_arg(arg_set_id, 'debug.{key}')" for key in ("grid_y", "block_x", "shared_bytes"))
    assert run.sql(
        f"select distinct {keys} from slice where category = '{api}' and name = '{api}LaunchKernel'",
        f"select extract_arg(arg_set_id, 'debug.bytes') from slice "
        f"where category = '{api}' and name glob '{api}M[ae]*' order by ts",
    ) == [[(2, 64, 512)], [(4096,), (1000,)]]


def assert_markers(run):
    paths = run.paths()
    assert paths["outer", "inner"]["total_ns"] >= 20 * MS
    assert paths["outer", "inner", "mark"]["calls"] == 1
    assert [row["name"] for row in run.view("gpu") if row["kind"] == "range" and row["total_ns"] >= 20 * MS] != []
    (ranges,) = run.sql("select name, depth from slice where name in ('early', 'late') and dur >= 2e7 order by ts")
    assert ranges == [("early", 0), ("late", 0)]


def copy_kinds(run):
    """Whether each copy was of pageable memory, and synchronous, by its bytes."""
    keys = ", ".join(f"ifnull(extract_arg(arg_set_id, '{key}'), '') != ''" for key in ("pageable", "synchronous"))
    (rows,) = run.sql(f"select extract_arg(arg_set_id, 'bytes'), {keys} from gpu_slice")
    return {int(size): tuple(flags) for size, *flags in rows if str(size).isdigit()}


def allocations(run):
    """The peak and the unfreed bytes, by device, kind and the function that allocated."""
    rows = [row for row in run.view("gpu_memory") if row["site"] != "(all)"]
    return {(r["device"], r["kind"], r["site"].split()[0]): (r["peak_bytes"], r["unfreed_bytes"]) for r in rows}


def migrations(run):
    columns = ("device", "to_device_bytes", "to_host_bytes", "device_faults", "host_faults")
    return {row["site"].split()[0]: tuple(row[column] for column in columns) for row in run.view("migrations")}
