"""ROCm without a device: on the real libraries where they run, and else on stand-ins."""

import shutil

import pytest
from gpu import SCALE, STAND_INS, assert_arguments, assert_markers, assert_streams
from harness import conda_prefix, execute, need


def test_roctx(kymo, build, install):
    assert_markers(kymo.record(build("markers.c", "-DROCTX", install("hip.c", "libroctx64.so.4"))))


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
