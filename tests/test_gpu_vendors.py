"""CUDA and ROCm without a device: on the real libraries where they run, and else on stand-ins."""

import shutil
from pathlib import Path

import pytest
from gpu import MODES, cuda_toolkit, links
from harness import MS, ROOT, conda_prefix, execute, need

STAND_INS = ROOT / "tests" / "stand_ins"
SCALE = "scale(float*, int)"


@pytest.fixture
def cuda():
    return cuda_toolkit()


@pytest.fixture
def install(kymo):
    """Builds a stand-in into the test's folder, under the first name and linked to by the others."""

    def build_library(source, name, *aliases, flags=()):
        library = kymo.folder / name
        result = execute(["gcc", "-O2", "-shared", "-fPIC", "-o", library, STAND_INS / source, *flags])
        assert result.returncode == 0, result.stderr
        for alias in aliases:
            (kymo.folder / alias).symlink_to(name)
        return library

    return build_library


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


def test_nvtx(kymo, build, cuda):
    run = kymo.record(build("markers.c", f"-I{cuda}/include"))
    assert_markers(run)
    assert run.paths()["registered", "wide \u00e9\u20ac"]["calls"] == 1


def test_roctx_and_rccl(kymo, build, install):
    markers, collectives = install("hip.c", "libroctx64.so.4"), install("hip.c", "librccl.so.1")
    run = kymo.record(build("markers.c", "-DROCTX", markers))
    assert_markers(run)
    run = kymo.record(build("markers.c", "-DROCTX", collectives))
    assert run.result.stdout == "4 5\n"
    assert {row["name"]: row["total"] for row in run.view("metrics")}.items() >= {
        ("ncclAllReduce", 400),
        ("ncclSend", 80),
    }


@pytest.mark.parametrize("name", ["libamdhip64.so.6.3.1", "libamdhip64.so"])
def test_hip_by_its_own_callback(kymo, build, install, name):
    assert_streams(kymo.record(build("streams.c", install("hip.c", name))), "hip")


def test_an_unknown_hip_is_refused(kymo, build, install):
    run = kymo.record(build("streams.c", install("hip.c", "libamdhip64.so.7.9.0")))
    assert (run.view("gpu"), "HIP 7.9 was not traced" in run.result.stderr) == ([], True)


def test_roctracer(kymo, build, install):
    hip = install("hip.c", "libamdhip64.so.7.9.0")
    install("roctracer.c", "libroctracer64.so.4", flags=[hip])
    assert_streams(kymo.record(build("streams.c", hip)), "hip")


@pytest.mark.parametrize(("version", "flags"), [(400, ()), (600, ("--gpu-hsa",)), (10000, ()), (20000, ())])
def test_rocprofiler_sdk(kymo, build, install, version, flags):
    sdk = install("sdk.c", "librocprofiler-sdk.so.1")
    shutil.copy(install("roctracer.c", "unused.so"), kymo.folder / "librocprofiler-register.so.0")
    needed = ["-Wl,--no-as-needed", sdk, kymo.folder / "librocprofiler-register.so.0"]
    program = build("streams.c", install("hip.c", "libamdhip64.so.6.3.1", flags=needed))
    run = kymo.record(program, flags=[*flags, "--gpu-counters", "SQ_WAVES"], env={"PRETENDED_VERSION": str(version)})
    if version == 20000:
        assert (run.view("gpu"), "rocprofiler-sdk 20000 is not known" in run.result.stderr) == ([], True)
        return
    assert_streams(run, "hip")
    assert run.view("gpu").named("last")["device"] == "ROCm node 1: Pretended"
    assert [row["total"] for row in run.view("metrics") if (row["name"], row["metric"]) == (SCALE, "SQ_WAVES")] == [16]
    assert run.functions().calls().get("hsa_signal_store_screlease") == (3 if flags else None)


@pytest.mark.slow
def test_the_real_hip(kymo, build):
    folder = conda_prefix("hip-runtime-amd=6.3.3") / "lib"
    program = build("streams.c", folder / "libamdhip64.so", f"-Wl,-rpath,{folder}", "-Wl,--allow-shlib-undefined")
    run = kymo.record(program, "default")
    assert run.result.stdout == execute([program, "default"]).stdout
    assert_arguments(run, "hip")
    assert (run.functions().calls()["hipLaunchKernel"], run.health()["lost_events"]) == (3, 0)


@pytest.mark.slow
def test_debian_hip_is_refused_and_has_our_layouts(kymo, build):
    need("/usr/include/hip/amd_detail/hip_prof_str.h")
    program = build("streams.c", "-lamdhip64")
    run = kymo.record(program, "default")
    assert (run.result.stdout, "HIP 5.2 was not" in run.result.stderr) == (execute([program, "default"]).stdout, True)
    result = execute(["g++", "-fsyntax-only", "-D__HIP_PLATFORM_AMD__", STAND_INS / "hip_layouts.cpp"])
    assert result.returncode == 0, result.stderr


def test_amdgpu_sensors(kymo):
    files = {
        "vendor": "0x1002",
        "gpu_busy_percent": "71",
        "mem_busy_percent": "",
        "mem_info_vram_used": "4096",
        "pp_dpm_sclk": "0: 500Mhz\n1: 1700Mhz *\n2: 2100Mhz",
        "hwmon/hwmon3/power1_input": "250000000",
        "hwmon/hwmon3/temp2_input": "61000",
        "hwmon/hwmon3/temp2_label": "junction",
    }
    for card, address in enumerate(["0000:03:00.0", "0000:83:00.0"]):
        device = kymo.folder / "sys/devices" / address
        for name, text in files.items():
            (device / name).parent.mkdir(parents=True, exist_ok=True)
            (device / name).write_text(f"{text}\n")
        (kymo.folder / f"sys/class/drm/card{card}").mkdir(parents=True)
        (kymo.folder / f"sys/class/drm/card{card}/device").symlink_to(device)

    def sensors(*flags):
        run = kymo.record("sleep", "0.2", flags=["--sysfs", kymo.folder / "sys", *flags])
        return {row["name"]: row["mean"] for row in run.view("counters") if row["name"].startswith("gpu")}, run

    values = {"utilization": 71, "memory": 4096, "clock": 1700, "power": 250, "temperature.junction": 61}
    for choice in ("1", "83:00.0"):
        assert sensors("--gpu-devices", choice)[0] == pytest.approx({f"gpu1.{name}": values[name] for name in values})
    assert sensors()[0] == {}
    assert "no GPU matches --gpu-devices 5; 2 were found" in sensors("--gpu-devices", "5")[1].result.stderr
