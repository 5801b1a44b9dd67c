"""Devices, the stacks that launch their work, and their memory, on generated runs."""

import re

import pytest
from harness import execute, need
from test_page_selection import file_of, frames
from test_rocpd import Database
from timeline import MS, Frame, Timeline
from timeline.catalog import Word, line

MB = 1 << 20
FIRST, SECOND = "0000:03:00.0", "0000:83:00.0"
TORCH = "/usr/lib/python3/dist-packages/torch/lib/libtorch_cpu.so"


def python(name, number):
    return Frame(name, "train", "/home/user/train.py", number, kind="PYTHON")


def test_an_idle_device_shows_beside_a_busy_one(generate):
    timeline = Timeline()
    for address, ms in (FIRST, 100), (SECOND, 1):
        process = timeline.process()
        queue = process.queue(device="H100", address=address)
        process.main.launch(queue, "gemm", ms * MS)
        process.main.synchronize(queue)
    run = generate(timeline)
    assert [(row["device"], row["kind"], row["total_ns"]) for row in run.view("gpu") if row["total_ns"]] == [
        (f"H100 ({FIRST})", "kernel", 100 * MS),
        (f"H100 ({SECOND})", "kernel", 1 * MS),
        (f"H100 ({SECOND})", "unused", 99 * MS),
    ]
    assert run.view("efficiency").named("gpu_load_balance")["value"] == pytest.approx(0.505)
    summary = run.kymo("report", run.folder).stdout
    assert len(re.findall(r"kernel +gemm", summary)) == 1
    assert summary.index(f"({SECOND}) was busy for 100% of 1") < summary.index(f"({FIRST}) was busy for 100% of 100")


def test_the_summary_tells_the_kernels_of_one_template_apart(generate):
    timeline = Timeline()
    process = timeline.process()
    queue = process.queue()
    functor = "at::native::BinaryFunctor<float, float, float, at::native::binary_internal::{0}Functor<float> >"
    launcher = f"at::native::gpu_kernel_impl<{functor} >(at::TensorIteratorBase&)::{{{{lambda(int)#1}}}}"
    names = [f"at::native::elementwise_kernel<128, 2, {launcher}>(int, {launcher})".format(op) for op in ("Mul", "Div")]
    for name in [*names, "scale<float, 4>(float*)"]:
        process.main.launch(queue, name, 10 * MS)
    process.main.synchronize(queue)
    run = generate(timeline)
    assert sorted(re.findall(r" kernel  +(.*)", run.kymo("report", run.folder).stdout)) == [
        "elementwise_kernel<gpu_kernel_impl, BinaryFunctor, DivFunctor>",
        "elementwise_kernel<gpu_kernel_impl, BinaryFunctor, MulFunctor>",
        "scale<float, 4>(float*)",
    ]
    assert set(names) < {row["name"] for row in run.view("gpu")}


def test_a_device_that_was_hardly_idle_gets_no_cause(generate):
    timeline = Timeline()
    process = timeline.process()
    main, queue = process.main, process.queue()
    for _ in range(3):
        main.launch(queue, "solve", 1000 * MS)
        main.synchronize(queue)
        main.work(8 * MS, "prepare")
    run = generate(timeline)
    assert "was busy for 99% of 3.02 s.\n" in run.kymo("report", run.folder).stdout


def test_idleness_is_blamed_on_the_caller_of_a_driver(generate):
    timeline = Timeline()
    process = timeline.process()
    main, queue = process.main, process.queue()
    for _ in range(3):
        main.launch(queue, "scale", 1 * MS)
        with main.inside(Frame("clpeak+0x1a40", "/usr/bin/clpeak")):
            main.work(20 * MS, Frame("pocl_command_enqueue", "/usr/lib/libpocl.so.2"))
    assert [row["name"] for row in generate(timeline).view("gpu") if row["kind"] == "idle while in"] == [
        "clpeak+0x1a40"
    ]


def test_one_address_on_two_nodes_is_two_devices(generate):
    timeline = Timeline()
    for name, ms in ("a", 10), ("b", 30):
        node = timeline.node(name)
        process = node.process()
        process.main.launch(queue := process.queue(device="H100", address=FIRST), "gemm", ms * MS)
        process.main.synchronize(queue)
        node.facts["gpu0"] = FIRST
        node.counter("gpu0.utilization", {0: ms, 5 * MS: ms}, "%")
    run = generate(timeline)
    kernels = {row["device"]: row["total_ns"] for row in run.view("gpu") if row["kind"] == "kernel"}
    assert kernels == {f"H100 ({FIRST}) on a": 10 * MS, f"H100 ({FIRST}) on b": 30 * MS}
    assert [(row["device"], row["max"]) for row in run.view("counters")] == [
        (f"{FIRST} on a", 10),
        (f"{FIRST} on b", 30),
    ]


def test_a_device_and_its_sensors_are_one_agent_of_rocpd(generate):
    timeline = Timeline()
    process = timeline.process()
    process.main.launch(queue := process.queue(device="MI300", address=SECOND), "gemm", 5 * MS)
    process.main.synchronize(queue)
    process.node.facts.update(gpu0=FIRST, gpu1=SECOND, gpu_count=2)
    process.node.counter("gpu1.utilization", {0: 90}, "%")
    database = Database(generate(timeline))
    assert database("select agent_type_index from kernels") == [(1,)]
    sensed = "select agent.name from rocpd_info_pmc join rocpd_info_agent agent on agent.id = agent_id"
    assert database(sensed) == [(f"MI300 ({SECOND})",)]


@pytest.fixture
def training():
    """One kernel from two lines of Python, and another through the stubs that nvcc makes."""
    timeline = Timeline()
    process = timeline.process()
    main, queue = process.main, process.queue()
    stubs = [
        line("scale(float*, int)", "/src/app.cu", 3),
        line("__device_stub__Z5scalePfi", "/tmp/app.stub.c", 13),
        Frame("cudaLaunchKernel"),
        Frame("libcudart_static_5fe2"),
    ]
    for _ in range(10):
        for number, ms in (11, 3), (12, 1):
            layer = Frame("encoder.fc", "Linear", source="layer")
            with main.inside(python("step", number), layer, Frame("aten::linear", TORCH), Frame("aten::addmm", TORCH)):
                main.launch(queue, "gemm", ms * MS)
        with main.inside(line("update", "/src/app.cu", 40), *stubs):
            main.launch(queue, "scale(float*, int)", 4 * MS, flags=["graph"])
        main.synchronize(queue)
        main.work(2 * MS, "prepare")
    return timeline


@pytest.mark.parametrize("summary_only", [False, True])
def test_each_kernel_is_charged_to_its_launch(generate, training, summary_only):
    columns = "site", "layer", "operator", "name", "calls", "total_ns", "share_pct", "graph"
    rows = generate(training, summary_only=summary_only).view("launches")
    assert [tuple(row[name] for name in columns) for row in rows] == [
        ("update (app.cu:40)", None, None, "scale(float*, int)", 10, 40 * MS, 50, True),
        ("step (train.py:11)", "encoder.fc", "aten::addmm", "gemm", 10, 30 * MS, 37.5, False),
        ("step (train.py:12)", "encoder.fc", "aten::addmm", "gemm", 10, 10 * MS, 12.5, False),
    ]


def test_a_range_of_time_has_the_work_that_began_in_it(generate, training):
    rows = generate(training).view("launches", "--from", "0.0095", "--to", "0.0295")
    assert [row["total_ns"] for row in rows] == [8 * MS, 6 * MS, 2 * MS]


def test_folded_stacks(generate, training):
    run = generate(training)
    assert sorted(run.kymo("export", run.folder, "--format", "gpu_folded", "-o", "-").stdout.splitlines()) == [
        "step;encoder.fc;aten::linear;aten::addmm;gemm 40000",
        "update;scale(float*, int) 40000",
    ]


def test_pprof_has_the_time_of_each_line(generate, training, shared_folder):
    need("go")
    run = generate(training)
    assert run.kymo("export", run.folder, "--format", "pprof", "-o", "profile").returncode == 0
    command = ["go", "tool", "pprof", "-top", "-lines", "-unit=ms", "-sample_index=gpu", run.kymo.folder / "profile"]
    result = execute(command, env={"GOCACHE": str(shared_folder / "go")})
    lines = {place: int(ms) for ms, place in re.findall(r"(?m) (\d+)ms +\S+% +\S+ \S*/(\S+:\d+)$", result.stdout)}
    assert lines == {"app.cu:40": 40, "train.py:11": 30, "train.py:12": 10}


def test_memory_and_its_migrations(generate):
    timeline = Timeline()
    for peak in 8 * MB, 6 * MB:
        process = timeline.process()
        with process.main.inside(line("make_grid", "/src/app.cu", 20), "cudaMallocManaged"):
            process.main.work(1 * MS)
            key = {"name": "H100", "number": Word("MEMORY_MANAGED"), "stack": process.main.stack()}
        process.tally("DEVICE_MEMORY", {"HEAP_ALLOCATIONS": 2, "HEAP_BYTES": 9 * MB, "HEAP_PEAK_BYTES": peak}, **key)
        events = {"TO_DEVICE": 4 * MB, "TO_HOST": 1 * MB, "DEVICE_FAULTS": 50, "TIME": 3 * MS}
        process.tally("UNIFIED", {f"UNIFIED_{name}": amount for name, amount in events.items()}, **key)
    run = generate(timeline)
    (memory,), (moved,) = run.view("gpu_memory"), run.view("migrations")
    place = {"device": "H100", "site": "make_grid (app.cu:20)", "stack": "make_grid"}
    sizes = {"allocations": 4, "allocated_bytes": 18 * MB, "peak_bytes": 8 * MB}
    assert memory.items() >= {**place, "kind": "managed", **sizes}.items()
    counts = {"device_faults": 100, "host_faults": 0, "total_ns": 6 * MS}
    assert moved == {**place, "to_device_bytes": 8 * MB, "to_host_bytes": 2 * MB, "peer_bytes": 0, **counts}
    assert re.search(r"Unified memory\n.*\n.*100 +0 +make_grid", run.kymo("report", run.folder).stdout)


def test_the_viewer_has_a_flame_graph_of_the_devices_time(browser, generate, training):
    browser.open(file_of(generate(training)) + "#measure=gpu&tab=flame")
    assert frames(browser) >= {"step", "encoder.fc", "aten::addmm", "gemm", "update", "scale(float*, int)"}
    assert "prepare" not in frames(browser)
