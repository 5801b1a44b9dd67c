"""CUDA without a device: on the real libraries where they run, and else on stand-ins."""

from pathlib import Path

from gpu import STAND_INS, assert_streams
from harness import ROOT, execute


def test_cuda_and_nvml(kymo, build, install, cuda):
    aliases = ["libcupti.so", "libnvidia-ml.so.1"]
    program = build("streams.c", "-DCUDA", install("cuda.c", "libcuda.so.1", *aliases, flags=["-I", cuda / "include"]))
    run = kymo.record(program, env={"LD_LIBRARY_PATH": str(kymo.folder)})
    assert_streams(run, "cuda")
    assert run.functions().calls()["cuLaunchKernel"] == 3
    sensors = {row["name"]: row["max"] for row in run.view("counters") if row["name"].startswith("gpu")}
    assert sensors == {"gpu0.utilization": 83, "gpu0.memory_utilization": 20, "gpu0.memory": 7000, "gpu0.clock": 1410}
    for variables, note in [
        ({"LD_LIBRARY_PATH": str(kymo.folder), "PRETENDED_VERSION": "140000"}, "version of CUPTI is not known"),
        ({"LD_LIBRARY_PATH": str(cuda / "lib")}, "CUPTI answered CUPTI_ERROR"),
        ({"CUDA_INJECTION64_PATH": "absent.so"}, "left CUDA_INJECTION64_PATH to the tool"),
    ]:
        run = kymo.record(program, env=variables)
        assert (run.result.stdout, note in run.health()["notes"]) == ("0 0 0 0 0 0\n", True), run.result.stderr


def test_the_real_cuda_runtime_without_a_driver(kymo, build, cuda):
    program = build("streams.c", "-DCUDA", cuda / "lib" / "libcudart.so", f"-Wl,-rpath,{cuda}/lib")
    assert kymo.record(program, "default").result.stdout == execute([program, "default"]).stdout


def test_declared_layouts_are_those_of_the_headers(cuda):
    for include in [cuda / "include", *(path.parent for path in Path("/usr/local").glob("cuda-*/include/cupti.h"))]:
        result = execute(["gcc", "-fsyntax-only", "-I", include, "-I", ROOT / "src", STAND_INS / "cuda_layouts.c"])
        assert result.returncode == 0, result.stderr
