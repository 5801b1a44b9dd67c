"""Reads the links between calls and device work from a trace, in either form."""

import collections

from harness import conda_prefix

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
