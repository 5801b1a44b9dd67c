import re
import signal

import pytest
from gpu import MODES, links
from harness import MS, ROOT, execute, need

ROUNDS = 2 * 2 * 5


def test_every_kernel_is_linked(kymo, opencl):
    run = kymo.record(opencl)
    assert run.result.stdout == execute([opencl]).stdout
    counts = {"finished": 2 * ROUNDS, **dict.fromkeys(["awaited", "first", "second"], ROUNDS)}
    copies = {"host to device": "clEnqueueWriteBuffer", "device to host": "clEnqueueReadBuffer"}
    for mode in MODES:
        work, launches, waits, dependencies = links(run, mode)
        assert work == {**counts, **dict.fromkeys(copies, ROUNDS)}
        assert launches == {(copies.get(name, "clEnqueueNDRangeKernel"), name): work[name] for name in work}
        assert waits == {
            **{(name, "clFinish"): counts[name] for name in ("finished", "awaited", "first")},
            **{pair: ROUNDS for pair in [*copies.items(), ("awaited", "clWaitForEvents")]},
            ("second", "clEnqueueReadBuffer"): ROUNDS,
        }
        assert dependencies == {("first", "second"): ROUNDS}
    shapes, tags = run.sql(
        "select distinct extract_arg(arg_set_id, 'grid_x'), extract_arg(arg_set_id, 'block_x') from gpu_slice "
        "where name = 'first'",
        "select distinct string_value from args where flat_key = 'gpu_api'",
    )
    assert (shapes, tags) == ([(4, 64)], [("GPU_API_OPEN_CL",)])
    rows = run.view("gpu")
    kernel, copy = rows.named("finished"), rows.named("device to host")
    assert (kernel["kind"], kernel["calls"], copy["kind"], copy["bytes"]) == ("kernel", 40, "copy", 512 * ROUNDS)
    assert 0 < kernel["min_ns"] <= kernel["mean_ns"] <= kernel["max_ns"] <= kernel["total_ns"]
    assert kernel["delay_ns"] > 0 and copy["bytes_per_s"] > 0
    assert run.functions().calls()["clSetKernelArg"] == 5 * ROUNDS
    assert run.health()["lost_events"] == 0


def test_the_program_sees_nothing(kymo, opencl):
    run = kymo.record(opencl, "visible", flags=["--summary-only"])
    assert run.result.stdout == execute([opencl, "visible"]).stdout
    assert run.view("gpu").named("tiny")["calls"] == 2
    assert kymo.record(opencl, "visible", flags=["--gpu=false"]).view("gpu") == []


@pytest.mark.alone
def test_idle_time_has_a_cause(kymo, opencl):
    run = kymo.record(opencl, "starved")
    whole, cause, *_ = [row for row in run.view("gpu") if row["kind"].startswith("idle")]
    assert (whole["calls"], cause["name"]) == (19, "prepare_input")
    assert whole["total_ns"] >= 19 * 30 * MS
    assert "idle mostly during prepare_input" in run.result.stderr


def test_the_last_kernel_is_kept_or_missed_aloud(kymo, opencl):
    assert kymo.record(opencl, "unfinished").view("gpu").named("last")["calls"] == 2
    run = kymo.record(opencl, "killed", status=-signal.SIGKILL)
    assert (run.view("gpu").named("last")["calls"], run.health()["lost_events"]) == (1, 1)
    assert "kernels or copies are missing" in run.result.stderr


def test_without_a_device(kymo, opencl):
    nothing = {"OCL_ICD_VENDORS": str(kymo.folder)}
    alone = execute([opencl, "many"], env=nothing)
    run = kymo.record(opencl, "many", flags=["-q"], env=nothing, status=1)
    assert (alone.returncode, run.result.stderr) == (1, alone.stderr)


def test_the_table_is_that_of_the_real_header(kymo, opencl):
    table = (ROOT / "src/sources/opencl/tool/functions.h").read_text()
    names = re.findall(r"X\((\w+), ", table.partition("#define")[2])
    checks = [f"_Static_assert(offsetof(cl_icd_dispatch, cl{name}) == 8 * {i});" for i, name in enumerate(names)]
    result = execute(["gcc", "-fsyntax-only", "-xc", "-"], input="\n".join(["#include <CL/cl_icd.h>", *checks]))
    assert (len(names), result.returncode) == (149, 0), result.stderr


@pytest.mark.slow
def test_clpeak(kymo, opencl):
    need("clpeak")
    command = ["clpeak", "--global-bandwidth", "--kernel-latency", "--transfer-bandwidth"]
    run = kymo.record(*command, timeout=900)
    figure = re.compile(r" *\d+\.\d+( us)?$", re.M)
    assert figure.sub("", run.result.stdout) == figure.sub("", execute(command, timeout=900).stdout)
    assert sum(row["calls"] for row in run.view("gpu") if row["kind"] == "kernel") > 1000
    assert run.health()["lost_events"] == 0
