import re
import signal
import sys

import pytest
from gpu import MODES, links
from harness import MS, PROGRAMS, ROOT, execute, line_of, need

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


def test_work_is_charged_to_the_stack_that_launched_it(kymo, opencl):
    rows = kymo.record(opencl, flags=["--summary-only"]).view("launches")
    reads = [row for row in rows if row["name"] == "device to host"]
    site = f"use_two_queues (opencl.c:{line_of('opencl.c', 'sizeof data / 2, data, 0, NULL, NULL));')})"
    assert sorted((row["site"], row["calls"], "main" in row["stack"]) for row in reads) == [
        (site, ROUNDS // 2, False),
        (site, ROUNDS // 2, True),
    ]
    kernels = [row for row in rows if row["kind"] == "kernel"]
    assert all(row["stack"].endswith(";use_two_queues;launch") for row in kernels)
    assert sum(row["calls"] for row in kernels) == 5 * ROUNDS


@pytest.fixture
def launcher(opencl, build):
    return build("opencl.c", "-shared", "-fPIC", "-lOpenCL")


def test_each_line_of_python_has_its_own_kernels(kymo, launcher):
    script = kymo.folder / "train.py"
    lines = ["import ctypes, sys", "launch = ctypes.CDLL(sys.argv[1]).launch_tiny", "for i in range(30):"]
    script.write_text("\n".join([*lines, "    launch()", "    if i % 3 == 0:", "        launch()"]))
    run = kymo.record(sys.executable, script, launcher)
    sites = {row["python"]: (row["name"], row["calls"]) for row in run.view("launches")}
    assert sites == {"<module> (train.py:4)": ("tiny", 30), "<module> (train.py:6)": ("tiny", 10)}


@pytest.mark.slow
def test_kernels_are_charged_to_pytorchs_operators_and_layers(kymo, launcher):
    need("/usr/lib/python3/dist-packages/torch")
    rows = kymo.record("/usr/bin/python3", PROGRAMS / "torch/kernels.py", launcher).view("launches")
    assert {(row["layer"], row["operator"], row["calls"]) for row in rows} == {
        ("0", "aten::addmm", 3),
        ("1", "aten::relu", 3),
    }


def test_memory_by_allocation_site(kymo, opencl):
    run = kymo.record(opencl, "memory")
    columns = "kind", "allocations", "allocated_bytes", "frees", "unfreed_bytes", "peak_bytes"
    rows = [(row["site"], *(row[name] for name in columns)) for row in run.view("gpu_memory")]
    for mark, *figures in [
        ("kept", "device", 1, 3 << 20, 0, 3 << 20, 3 << 20),
        ("brief", "device", 4, 4 << 20, 4, 0, 1 << 20),
        ("pinned", "pinned", 1, 5000, 0, 5000, 5000),
        ("shared", "managed", 1, 8192, 1, 0, 8192),
    ]:
        assert (f"use_memory (opencl.c:{line_of('opencl.c', '// ' + mark)})", *figures) in rows
    assert rows[0] == ("(all)", "device", 6, (7 << 20) + 1024, 4, (3 << 20) + 1024, (4 << 20) + 1024)
    assert "GPU memory" in run.result.stderr


def test_a_device_is_known_by_its_address(kymo, opencl):
    """Each process sees one device, as a rank does. The last shares the first one's."""
    script = f"BUS=3 {opencl} visible; BUS=131 {opencl} memory; BUS=3 {opencl} visible"
    run = kymo.record("sh", "-c", script)
    rows = [(row["device"][-14:], row["kind"], row["calls"]) for row in run.view("gpu")]
    assert rows[0] == ("(0000:03:00.0)", "kernel", 4)
    assert ("(0000:83:00.0)", "unused", None) in rows
    assert "(0000:03:00.0)" in kymo("report", run.folder, "--view", "gpu").stdout
    assert "(0000:83:00.0) had no work." in " ".join(run.result.stderr.split())


def test_queues_that_come_and_go_share_tracks(kymo, opencl):
    run = kymo.record(opencl, "queues")
    assert run.view("gpu").named("tiny")["calls"] == 400
    result = kymo("query", run.folder, "--format", "csv", "select count(*) from tracks where kind = 'queue'")
    assert int(result.stdout.split()[-1]) == 160 + 16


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
