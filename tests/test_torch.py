"""PyTorch: operators, layers, ranges, steps and torch.distributed."""

import socket

import pytest
from harness import MS, PROGRAMS, ROOT, conda_prefix, execute, need

TRAINING, COLLECTIVES = PROGRAMS / "torch/training.py", PROGRAMS / "torch/collectives.py"
FAULTS = PROGRAMS / "torch/faults.py"
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo"}


@pytest.fixture(params=["Debian", pytest.param("conda-forge", marks=pytest.mark.slow)])
def python(request):
    if request.param == "conda-forge":
        return conda_prefix("pytorch-cpu") / "bin/python"
    need("/usr/lib/python3/dist-packages/torch")
    return "/usr/bin/python3"


def check_layers(run):
    layers = {(row["model"], row["name"]): row for row in run.view("layers")}
    slow_forward, slow_backward = (layers["Net", f"encoder.layers.{number}.attn"] for number in (0, 1))
    assert slow_forward["class"] == "Sleep"
    # Three steps, less what a threshold may carry over to the next wait.
    assert slow_forward["forward_ns"] > 50 * MS and slow_backward["backward_ns"] > 80 * MS
    for name in ("Net", "encoder"):
        assert layers["Net", name]["forward_ns"] >= slow_forward["forward_ns"]
        assert layers["Net", name]["backward_ns"] >= slow_backward["backward_ns"]
    assert layers["Net", "encoder"]["self_ns"] <= layers["Net", "encoder"]["total_ns"] - 130 * MS
    # Task is never called itself, and its checkpoint repeats the forward pass.
    repeated = layers["saved", "saved.attn"]
    assert repeated["total_ns"] > 35 * MS

    # No layer stays in the stacks after an exception.
    asleep = [path for path in run.paths() if "after_failures" in path]
    assert asleep and not [path for path in asleep if any(name.startswith(("Block", "attn")) for name in path)]


def check_operators(run):
    paths = run.paths()
    assert [path for path in paths if {"convolve", "Conv2d", "aten::conv2d", "aten::convolution"} <= set(path)]
    backward = {"convolve", "Conv2d (backward)", "ConvolutionBackward0", "aten::convolution_backward"}
    assert [path for path in paths if backward <= set(path)]
    below = {path[-1]: row["module"] for path, row in paths.items() if "convolve" in path}
    assert {"aten::cumsum_", "aten::sum"} <= set(below)
    others = [name for name, module in below.items() if (module or "").startswith(("libtorch", "libc10"))]
    assert [name for name in others if not name.startswith("aten::") and not name.isidentifier()] == []


def test_training(kymo, python):
    run = kymo.record(python, TRAINING, flags=["-f", 1000])
    calls = run.functions().calls()
    assert calls["my step"] == calls["optimizer.step"] == 3
    assert calls["Optimizer.step#Extended.step"] == 6
    assert calls["profiled"] == 1
    assert "my step" in run.result.stderr  # in the summary
    loading = run.functions().named("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__")
    assert (loading["calls"], loading["source"]) == (4, "dataloader") and loading["total_ns"] > 30 * MS
    check_layers(run)
    check_operators(run)
    assert "('profiled', 1)" in run.result.stdout and "('SleepsBackward', 1)" in run.result.stdout


@pytest.mark.slow
def test_training_is_not_changed(kymo, python):
    """Its losses, its tracebacks, and what torch.profiler sees."""
    alone = execute([python, TRAINING, "--briefly"])
    for flags in ([], ["--python"]):
        run = kymo.record(python, TRAINING, "--briefly", flags=["-q", *flags])
        assert run.result.stdout == alone.stdout != ""
    plain = kymo.record(python, TRAINING, "--briefly", flags=["--torch=false"])
    assert not plain.view("layers")
    assert not [name for name in plain.functions().names() if name.startswith(("aten::", "my step"))]


def check_collectives(run):
    processes = run.view("processes")
    assert sorted(row["rank"] for row in processes if row["rank"] is not None) == [0, 1, 2]
    assert len(processes) >= 7  # with the launcher and the DataLoaders' workers
    assert "torch.distributed" not in run.health()["notes"]
    assert "torch.distributed by rank" in run.result.stderr and "MPI by rank" not in run.result.stderr
    rows = {(row["rank"], row["name"].removeprefix("torch.distributed.")): row for row in run.view("mpi")}
    sizes = {key: (row["sent_bytes"], row["received_bytes"]) for key, row in rows.items()}
    # DDP adds three steps of 72 floats.
    assert [sizes[rank, "all_reduce"] for rank in range(3)] == [(4080 + 864, 4080 + 864)] * 3
    assert [sizes[rank, "gather"] for rank in range(3)] == [(20, 60), (20, 0), (20, 0)]
    assert [sizes[rank, "scatter"] for rank in range(3)] == [(0, 28), (0, 28), (84, 28)]
    assert [sizes[rank, "all_to_all"] for rank in range(3)] == [(24, 24)] * 3
    assert sizes[1, "broadcast"][0] == 400 and sizes[2, "broadcast"][0] == 0
    assert sizes[0, "all_gather"] == sizes[1, "all_gather"]  # the refused call has none
    assert (sizes[0, "recv.wait"], sizes[2, "recv.wait"]) == ((0, 80), (0, 200))
    assert [rows[rank, "barrier.wait"]["calls"] for rank in range(3)] == [1, 2, 2]
    assert {(row["from"], row["to"], row["bytes"]) for row in run.view("traffic")} == {(1, 2, 200), (1, 0, 80)}
    for rank in (0, 1):
        waited = rows[rank, "DistributedDataParallel.wait"]
        assert (waited["calls"], waited["late_rank"]) == (3, 2) and waited["wait_ns"] > 0
    assert run.view("imbalance").named("DistributedDataParallel.wait")


def test_collectives_of_forked_ranks(kymo, python):
    check_collectives(kymo.record(python, COLLECTIVES, "fork", env=LOOPBACK))


@pytest.mark.slow
def test_collectives_of_spawned_ranks(kymo, python):
    run = kymo.record(python, COLLECTIVES, "spawn", env=LOOPBACK)
    check_collectives(run)
    argument = "extract_arg(arg_set_id, 'debug.{}')"
    (barriers,) = run.sql(
        f"select {argument.format('group')}, {argument.format('number')}, count(*) from slice "
        "where name = 'torch.distributed.barrier.wait' group by 1, 2 order by 1"
    )
    assert [(str(group), count) for group, _, count in barriers] == [("0", 3), ("1", 2)]


@pytest.mark.slow
def test_collectives_under_torchrun(kymo, python):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = [python, "-m", "torch.distributed.run", "--nproc_per_node=3", f"--master_port={port}"]
    # With Python 3.11, the launcher of PyTorch 1.13 fails unless it is given these.
    launcher += ["--redirects=1", "--tee=1"]
    check_collectives(kymo.record(*launcher, "--master_addr=127.0.0.1", COLLECTIVES, env=LOOPBACK))


@pytest.fixture
def nccl_job(build):
    source, libraries = ROOT / "tests/stand_ins/torch_nccl.cpp", []
    for part, name in enumerate(["libc10.so", "libtorch_cpu.so", "libtorch_cuda.so"], 1):
        libraries.append(build(source, "-shared", "-fPIC", f"-DPART={part}", name=name))
    return build(source, "-DPART=4", "-Wl,--no-as-needed", *libraries)


def test_nccl_group_with_a_refused_call_and_a_timeout(kymo, nccl_job):
    run = kymo.record(nccl_job, env={"MAJOR_VERSION": "2"})
    assert sorted(run.result.stdout.splitlines()) == ["no tensor", "timed out"]
    calls = {(row["rank"], row["name"]): (row["calls"], row["sent_bytes"]) for row in run.view("mpi")}
    launch, wait = "torch.distributed.all_reduce", "torch.distributed.all_reduce.wait"
    assert calls == {(0, launch): (4, 3000), (0, wait): (3, 0), (1, launch): (3, 3000), (1, wait): (3, 0)}
    numbers, depths = run.sql(
        f"select extract_arg(arg_set_id, 'debug.number'), count(*) from traced where name = '{wait}' group by 1",
        "select max(depth), min(dur) >= 0 from traced where name like 'torch.%'",
    )
    assert numbers == [(1, 2), (2, 2), (3, 2)]
    assert depths == [(0, 1)]  # an exception ends its slice


def test_unknown_version_gets_a_note(kymo, nccl_job):
    run = kymo.record(nccl_job, env={"MAJOR_VERSION": "3"})
    assert sorted(run.result.stdout.splitlines()) == ["no tensor", "timed out"]
    assert not run.view("mpi")
    assert "from 1.12 to 2.x" in run.health()["notes"]


@pytest.mark.slow
@pytest.mark.alone
@pytest.mark.parametrize(
    ("case", "kind", "function"), [("loader", "starved_consumer", "decode"), ("ddp", "late_rank", "augment")]
)
def test_first_finding(kymo, python, case, kind, function):
    first = kymo.record(python, FAULTS, case, env=LOOPBACK).view("findings")[0]
    assert first["kind"] == kind and f" in {function} " in first["message"]
    healthy = kymo.record(python, FAULTS, case, "--fixed", env=LOOPBACK).view("findings")
    assert healthy.names("kind") <= {"startup", "hot_function"}
