"""ROCm without a device: on the real libraries where they run, and else on stand-ins."""

import os
import re
import shutil
import signal
from pathlib import Path

import call_layouts
import pytest
from gpu import (
    SCALE,
    STAND_INS,
    allocations,
    assert_arguments,
    assert_markers,
    assert_streams,
    copy_kinds,
    links,
    migrations,
)
from harness import conda_prefix, execute, need
from test_python_sharing import ask, attached, started

FIRST, SECOND = "Pretended (0000:43:00.0)", "Pretended (0000:83:00.0)"
# What is installed beside HIP. The SDK has only its soname, as in AMD's wheels.
BACK_ENDS = {
    "callback": {"hip": "6.3.1"},
    "roctracer": {"roctracer": True},
    "sdk": {"sdk": "librocprofiler-sdk.so.1"},
}
every_back_end = pytest.mark.parametrize("back_end", BACK_ENDS)


class Rocm:
    """An installation of ROCm in the test's folder, on a node with two GPUs."""

    def __init__(self, kymo, build, monkeypatch):
        self.kymo, self.build, self.folder = kymo, build, kymo.folder
        for name in [name for name in os.environ if name.startswith(("ROCP", "ROCR", "GLOG", "HSA"))]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("LD_LIBRARY_PATH", str(self.folder))
        monkeypatch.setenv("PRETENDED_ROOT", str(self.folder))
        self.write("sys/class/kfd/kfd/topology/nodes/0/properties", "cpu_cores_count 8\nsimd_count 0\n")
        self.add_gpu(1, 0x4300)
        self.add_gpu(2, 0x8300)

    def write(self, path, text=""):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_text(text)

    def add_gpu(self, node, location):
        facts = {"simd_count": 4, "location_id": location, "domain": 0, "drm_render_minor": 127 + node}
        text = "".join(f"{key} {value}\n" for key, value in {**facts, "unique_id": 0xABCDEF << 40}.items())
        self.write(f"sys/class/kfd/kfd/topology/nodes/{node}/properties", text)
        self.write(f"sys/class/drm/renderD{127 + node}/device/product_name", "Pretended\n")
        self.write(f"dev/dri/renderD{127 + node}")

    def library(self, source, name, *flags):
        return self.build(STAND_INS / source, "-O0", "-shared", "-fPIC", f"-Wl,-soname,{name}", *flags, name=name)

    def install(self, hip="7.9.0", roctracer=False, sdk=None):
        self.register = self.library("hip_register.c", "librocprofiler-register.so.0")
        built = self.library("hip.c", "libamdhip64.so", *(["-Wl,--no-as-needed", self.register] if sdk else []))
        shutil.copy(built, self.folder / f"libamdhip64.so.{hip}".rstrip("."))
        if hip:
            (self.folder / "libamdhip64.so").symlink_to(f"libamdhip64.so.{hip}")
        if roctracer:
            shutil.copy(self.library("roctracer.c", "libroctracer64.so.4"), self.folder)
        if sdk:
            shutil.copy(self.register, self.folder)
            shutil.copy(self.library("sdk.c", "librocprofiler-sdk.so.1"), self.folder / sdk)
        return self

    def allow_tools(self):
        """Without the SDK's bare name, no tool of the user's can run."""
        (self.folder / "librocprofiler-sdk.so").symlink_to("librocprofiler-sdk.so.1")
        shutil.copy(self.library("hip_tool.c", "libforced.so", "-DFORCED"), self.folder)
        return self.library("hip_tool.c", "libtool.so")

    def program(self, source="hip_scenes.c", *flags):
        return self.build(source, self.library("hip.c", "libamdhip64.so"), *flags)

    def play(self, *scenes, program=None, flags=(), **env):
        """The program must print what it does without kymo."""
        command = [program or self.program(), *scenes]
        run = self.kymo.record(*command, flags=flags, env=env)
        assert run.result.stdout == execute(command, env=env).stdout
        return run


@pytest.fixture
def rocm(kymo, build, monkeypatch):
    return Rocm(kymo, build, monkeypatch)


def kernels(run, column="calls"):
    return {row["name"]: row[column] for row in run.view("gpu") if row["kind"] == "kernel"}


def test_roctx(kymo, build, install):
    assert_markers(kymo.record(build("markers.c", "-DROCTX", install("hip.c", "libroctx64.so.4"))))


@every_back_end
def test_calls_work_and_links(kymo, rocm, back_end):
    assert_streams(kymo.record(rocm.install(**BACK_ENDS[back_end]).program("streams.c")), "hip")


def test_hip_is_asked_for_a_version_that_its_name_lacks(rocm):
    assert kernels(rocm.install(hip="").play("memory", "kernel")) == {"plain": 1}


@pytest.mark.parametrize(("version", "flags"), [(400, ()), (600, ("--gpu-hsa",)), (10000, ())])
def test_counters_and_layouts_of_each_sdk(rocm, version, flags):
    program = rocm.install(**BACK_ENDS["sdk"]).program("streams.c")
    run = rocm.play(program=program, flags=[*flags, "--gpu-counters", "SQ_WAVES"], PRETENDED_VERSION=str(version))
    assert kernels(run, "total_ns") == dict.fromkeys([SCALE, "marked", "last"], 100_000)
    assert all(kernels(run, "delay_ns").values())
    assert [row["total"] for row in run.view("metrics") if (row["name"], row["metric"]) == (SCALE, "SQ_WAVES")] == [16]
    assert run.functions().calls().get("hsa_signal_store_screlease") == (4 if flags else None)  # one for the copy
    assert run.health()["lost_events"] == 0


def test_the_register_aborts_if_told_of_a_tool_without_the_bare_name(rocm):
    result = execute([rocm.install(**BACK_ENDS["sdk"]).program()], env={"ROCP_TOOL_LIBRARIES": "any"})
    assert (result.returncode, "Tried to dlopen librocprofiler-sdk.so" in result.stderr) == (-signal.SIGABRT, True)


def test_the_sdk_leaves_the_environment_as_it_was(rocm):
    run = rocm.install(**BACK_ENDS["sdk"]).play("kernel", "environment", GLOG_v="3")
    assert (run.result.stdout, kernels(run)) == ("GLOG_v=3\n", {"plain": 1})


@pytest.mark.parametrize("tools", ["{}", "{}:", "{}:dropped.so"])
def test_a_listed_tool_stays_the_first(rocm, tools):
    tools = tools.format(rocm.install(**BACK_ENDS["sdk"]).allow_tools())
    run = rocm.play("kernel", "environment", ROCP_TOOL_LIBRARIES=tools)
    assert (run.result.stdout.splitlines()[0], kernels(run)) == ("tool 0", {"plain": 1})


def test_a_linked_tool_stays_the_first(rocm):
    shutil.copy(rocm.install(**BACK_ENDS["sdk"]).allow_tools(), rocm.folder)
    program = rocm.program("hip_scenes.c", "-Wl,--no-as-needed", rocm.library("hip_tool.c", "libtool.so"))
    run = rocm.play("kernel", program=program)
    assert (run.result.stdout, kernels(run)) == ("tool 0\n", {"plain": 1})
    notes = rocm.play("kernel", program=program, PRETENDED_VERSION="400").health()["notes"]
    assert "ROCm was not traced: rocprofiler-sdk did not load kymo's tool" in notes


def test_a_program_may_start_the_sdk_itself(kymo, rocm):
    rocm.install(**BACK_ENDS["sdk"]).allow_tools()
    run = rocm.play("force", "kernel", "environment")
    assert ("rocprofiler_force_configure 0" in run.result.stdout, kernels(run)) == (True, {"plain": 1})
    late = kymo.record(rocm.program(), "kernel", "force")
    assert "refused the program's own tool" in late.result.stderr


def test_an_sdk_that_the_program_has_loaded_is_left_to_it(rocm):
    rocm.install(roctracer=True, **BACK_ENDS["sdk"]).allow_tools()
    run = rocm.play("load_sdk", "kernel", "force", "kernel")
    assert ("rocprofiler_force_configure 0" in run.result.stdout, kernels(run)) == (True, {"plain": 2})


@pytest.mark.parametrize(
    ("fault", "reason"),
    [("unknown", "rocprofiler-sdk 2.0 is not known"), ("damaged", "cannot be loaded"), ("absent", "not installed")],
)
def test_an_unusable_sdk_gives_way_or_is_named(rocm, fault, reason):
    rocm.install(**BACK_ENDS["sdk"])
    if fault != "unknown":
        (rocm.folder / "librocprofiler-sdk.so.1").unlink()
    if fault == "damaged":
        rocm.write("librocprofiler-sdk.so.1", "no library")
    run = rocm.play("memory", "kernel", PRETENDED_VERSION="20000")
    (note,) = [line for line in run.result.stderr.splitlines() if "ROCm was not traced" in line]
    assert (kernels(run), reason in note, "HIP 7.9 cannot be traced" in note) == ({}, True, True)
    shutil.copy(rocm.library("roctracer.c", "libroctracer64.so.4"), rocm.folder)
    run = rocm.play("kernel", PRETENDED_VERSION="20000")
    assert (kernels(run), "not traced" in run.result.stderr) == ({"plain": 1}, False)


def test_an_unknown_hip_gets_a_note_only_if_it_is_used(rocm):
    assert "HIP 7.9 cannot be traced" in rocm.install().play("kernel").result.stderr
    assert "not traced" not in rocm.play().result.stderr


def test_hsa_without_hip_or_the_sdk(kymo, build, install):
    command = [build("calls_by_name.c"), install("toolless.c", "libhsa-runtime64.so.1")]
    assert "a program without HIP" in kymo.record(*command, input="hsa_queue_create").result.stderr
    assert "not traced" not in kymo.record(*command, input="hsa_iterate_agents").result.stderr


def test_a_tracer_of_the_programs_own_is_noticed(rocm):
    run = rocm.install(roctracer=True).play("kernel", "own_tracer", "kernel")
    assert "traced only until the program started a tracer of its own" in run.result.stderr


@pytest.mark.parametrize("roctracer", [False, True])
def test_attaching_to_a_running_hip(kymo, rocm, roctracer):
    program = rocm.install(roctracer=roctracer, **BACK_ENDS["sdk"]).program()
    with started(program, *["kernel", "await_line"] * 2) as process, attached(kymo, process, until=None) as run:
        assert ask(process, "") == "ready"
    assert kernels(run) == ({"plain": 1} if roctracer else {})
    assert ("had started before kymo attached" in run.health()["notes"]) != roctracer


@every_back_end
def test_exit_leaves_a_stuck_device_behind(rocm, back_end):
    run = rocm.install(**BACK_ENDS[back_end]).play("kernel", "stuck")
    assert (kernels(run), run.health()["lost_events"]) == ({"plain": 1, "other": 1}, 2)
    assert f"{'a ROCm device' if back_end == 'sdk' else FIRST} was still busy" in run.result.stderr


@every_back_end
def test_a_device_is_known_by_its_address(rocm, back_end):
    run = rocm.install(**BACK_ENDS[back_end]).play("kernel", ROCR_VISIBLE_DEVICES="1")
    assert kernels(run, "device") == {"plain": SECOND}


def test_partitions_of_one_gpu_stay_apart(rocm):
    rocm.install(**BACK_ENDS["callback"]).add_gpu(2, 0x4301)
    devices = kernels(rocm.play("defaults"), "device")
    assert (devices["own_threads"], devices["second_devices"]) == tuple(
        f"Pretended (0000:43:00.0, 0{part}abcdef-0000-0000-0000-000000000000)" for part in (1, 2)
    )


@pytest.mark.parametrize("back_end", ["callback", pytest.param("roctracer", marks=pytest.mark.slow), "sdk"])
def test_graphs_and_default_streams(rocm, back_end):
    run = rocm.install(**BACK_ENDS[back_end]).play("graph", "extended", "defaults")
    _, launches, waits, _ = links(run, "correlation")
    extended = {"hipExtLaunchKernel": "by_ext", "hipLaunchKernelExC": "by_runtime", "hipDrvLaunchKernelEx": "by_driver"}
    nodes = {"first_node": 3, "second_node": 3}
    assert launches == {
        **{("hipGraphLaunch", name): count for name, count in nodes.items()},
        **{("hipLaunchKernel_spt", name): 1 for name in ("own_threads", "other_threads")},
        ("hipLaunchKernel", "second_devices"): 1,
        **dict.fromkeys(extended.items(), 1),
    }
    assert {pair for pair in waits if pair[0] not in nodes} == {
        ("own_threads", "hipStreamSynchronize_spt"),
        *((name, "hipStreamSynchronize") for name in ("second_devices", *extended.values())),
    }
    assert run.health()["lost_events"] == 0


@every_back_end
def test_work_without_times_counts_as_lost(rocm, back_end):
    run = rocm.install(**BACK_ENDS[back_end]).play("kernel", "untimed")
    assert (kernels(run), run.health()["lost_events"]) == ({"plain": 1}, 1)


def test_a_forked_child_does_not_repeat_its_parents_work(rocm):
    run = rocm.install(**BACK_ENDS["sdk"]).play("forks")
    assert (kernels(run), run.health()["lost_events"]) == ({"parents": 1}, 0)


def test_a_launch_that_fails_is_no_loss(rocm):
    run = rocm.install(**BACK_ENDS["sdk"]).play("kernel", "failure")
    assert (run.result.stdout, kernels(run), run.health()["lost_events"]) == ("9\n", {"plain": 1}, 0)


@pytest.mark.parametrize("back_end", [pytest.param("callback", marks=pytest.mark.slow), "sdk"])
def test_allocations_and_pageable_copies(rocm, back_end):
    run = rocm.install(**BACK_ENDS[back_end]).play("memory")
    assert run.result.stdout == "2 2\n"
    assert allocations(run) == {
        (FIRST, "device", "memory"): (1 << 20, 0),
        (SECOND, "device", "memory"): (3 << 20, 3 << 20),
        ("host", "pinned", "memory"): (2000, 2000),
    }
    assert copy_kinds(run) == {1000: (1, 0), 2000: (0, 0)}


@pytest.mark.slow
def test_memory_from_before_an_attach_is_not_called_pageable(kymo, rocm):
    program = rocm.install(**BACK_ENDS["callback"]).program()
    scenes = ["pinned_copy", "await_line", "kernel", "pinned_copy", "await_line"]
    with started(program, *scenes) as process, attached(kymo, process, until=None) as run:
        assert ask(process, "") == "ready"
    assert copy_kinds(run) == {2000: (0, 0)}


def test_unified_memory(rocm):
    rocm.install(**BACK_ENDS["sdk"]).write("dev/kfd")
    run = rocm.play("unified", HSA_XNACK="1")
    assert (migrations(run), run.health()["lost_events"]) == ({"unified": (FIRST, 8192, 4096, 1, 1)}, 3)


@pytest.mark.parametrize(("back_end", "need"), [("sdk", "HSA_XNACK=1"), ("roctracer", "rocprofiler-sdk 1.0")])
def test_managed_memory_without_migrations_gets_a_note(rocm, back_end, need):
    rocm.install(**BACK_ENDS[back_end])
    assert f"migrations were not recorded: that needs {need}" in rocm.play("unified").result.stderr
    assert "migrations" not in rocm.play("memory").result.stderr


@pytest.mark.parametrize(
    ("version", "reason"), [("10000", "cannot open /dev/kfd"), ("600", "needs rocprofiler-sdk 1.0")]
)
def test_unified_memory_is_left_alone_where_the_sdk_would_abort(rocm, version, reason):
    run = rocm.install(**BACK_ENDS["sdk"]).play("unified", HSA_XNACK="1", PRETENDED_VERSION=version)
    assert (kernels(run), reason in run.result.stderr) == ({"plain": 1}, True)


@pytest.mark.parametrize(
    ("flags", "count"), [([], 3), (["--profiler-api"], 2), (["--profiler-api", "--start-stopped"], 1)]
)
def test_roctx_pauses_and_resumes_when_asked_to(rocm, flags, count):
    rocm.install(**BACK_ENDS["sdk"])
    shutil.copy(rocm.library("hip.c", "libamdhip64.so"), rocm.folder / "librocprofiler-sdk-roctx.so.1")
    run = rocm.play("kernel", "pause_profiler", "kernel", "resume_profiler", "kernel", flags=flags)
    assert (kernels(run), run.health()["lost_events"]) == ({"plain": count}, 0)


def test_hips_own_start_is_obeyed_although_it_fails(rocm):
    flags = ["--profiler-api", "--start-stopped"]
    assert kernels(rocm.install(**BACK_ENDS["sdk"]).play("kernel", "start_profiler", "kernel", flags=flags)) == {
        "plain": 1
    }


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
    assert (run.result.stdout, "HIP 5.2 cannot" in run.result.stderr) == (execute([program, "default"]).stdout, True)
    result = execute(["g++", "-fsyntax-only", "-D__HIP_PLATFORM_AMD__", STAND_INS / "hip_layouts.cpp"])
    assert result.returncode == 0, result.stderr


@pytest.mark.slow
def test_arguments_are_read_where_hips_header_puts_them(tmp_path, build):
    header = Path("/usr/include/hip/amd_detail/hip_prof_str.h")
    need(str(header))
    members = re.findall(r"^    struct {(.*?)^    } (\w+);", header.read_text(), re.S | re.M)
    calls = [call_layouts.Call(name, f"arguments, {name}.", body) for body, name in members]
    prelude = f"#include <hip/hip_runtime.h>\n#include <{header}>\ntypedef decltype(hip_api_data_t::args) arguments;"
    read = call_layouts.compare(tmp_path, build, ["g++", "-D__HIP_PLATFORM_AMD__"], prelude, calls, copies_targets=True)
    assert {"hipExtLaunchKernel", "hipExtModuleLaunchKernel", "hipMemsetD8Async", "hipMemcpy3DAsync"} <= read
