"""A GPU runtime that runs and is not traced gets a note."""

import pytest
from test_python_sharing import ask, attached, started


@pytest.mark.parametrize(
    ("library", "looks", "runs", "note"),
    [
        ("libcuda.so.1", "cuDeviceGetCount", "cuDevicePrimaryCtxRetain", "CUDA was not traced: its driver did not"),
        ("libOpenCL.so.1", "clGetPlatformIDs", "clCreateCommandQueue", "OpenCL was not traced: the program's"),
    ],
)
def test_a_runtime_that_loads_no_tool(kymo, build, install, library, looks, runs, note):
    command = [build("calls_by_name.c"), install("toolless.c", library)]
    run = kymo.record(*command, input=f"{looks} {runs} {runs}")
    assert (run.result.stdout.split(), run.result.stderr.count(note)) == (["ready", "0", "1", "2"], 1)
    assert "not traced" not in kymo.record(*command, input=looks).result.stderr
    assert "not traced" not in kymo.record(*command, input=runs, flags=["--gpu=false"]).result.stderr


@pytest.mark.parametrize(
    ("library", "launch", "name"),
    [("libcuda.so.1", "cuLaunchKernel", "CUDA"), ("libOpenCL.so.1", "clEnqueueNDRangeKernel", "OpenCL")],
)
def test_each_attach_says_that_it_came_too_late(kymo, build, install, library, launch, name):
    with started(build("calls_by_name.c"), install("toolless.c", library)) as program:
        for count in "01":
            with attached(kymo, program, until=None) as run:
                assert ask(program, launch) == count
            assert f"{name} was not traced: it had started before kymo attached" in run.health()["notes"]


def test_a_traced_runtime_gets_no_note(kymo, opencl):
    assert "not traced" not in kymo.record(opencl, "visible").result.stderr
