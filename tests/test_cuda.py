"""CUDA without a device: on the real libraries where they run, and else on stand-ins."""

import re
import shutil
from pathlib import Path

import call_layouts
import pytest
from gpu import MODES, STAND_INS, allocations, assert_streams, copy_kinds, links, migrations
from harness import ROOT, execute

FIRST, SECOND = "NVIDIA H100 (0000:83:00.0)", "NVIDIA H100 (0000:84:00.0)"


class StandIns:
    """The driver and CUPTI, each in a folder of its own, and programs that use them."""

    def __init__(self, kymo, build, cuda):
        self.kymo, self.build, self.include = kymo, build, f"-I{cuda}/include"
        self.driver = build(STAND_INS / "cuda.c", self.include, "-shared", "-fPIC", name="libcuda.so.1")
        self.cupti = self.program(STAND_INS / "cuda_cupti.c", "-shared", "-fPIC", name="libcupti.so.12")
        self.env = {"LD_LIBRARY_PATH": str(self.cupti.parent), "CUPTI_LIBRARY": str(self.cupti)}

    def program(self, source, *flags, **options):
        return self.build(source, self.include, *flags, self.driver, **options)

    def play(self, *scene, env=None, **options):
        return self.kymo.record(self.program("cuda_scenes.c"), *scene, env=self.env | (env or {}), **options)

    def place_cupti(self, path):
        path = self.kymo.folder / path
        path.parent.mkdir(parents=True, exist_ok=True)
        return Path(shutil.copy(self.cupti, path))


@pytest.fixture
def stand_ins(kymo, build, cuda):
    return StandIns(kymo, build, cuda)


def work(run):
    return {row["name"]: row["calls"] for row in run.view("gpu") if row["kind"] in ("kernel", "copy")}


def losses(run):
    """Whether a program this short gets a sample is chance, so the note on that is left out."""
    rows = run.view("health")
    notes = [row["value"] for row in rows if row["name"] == "note" and "the profile is empty" not in row["value"]]
    return rows.named("lost_events")["value"], " ".join(notes)


def test_streams_and_sensors(kymo, stand_ins):
    (kymo.folder / "libnvidia-ml.so.1").symlink_to(stand_ins.driver)
    folders = f"{kymo.folder}:{stand_ins.cupti.parent}"
    run = kymo.record(stand_ins.program("streams.c", "-DCUDA"), env={"LD_LIBRARY_PATH": folders})
    assert_streams(run, "cuda")
    assert run.functions().calls()["cuLaunchKernel"] == 3
    sensors = {row["name"]: row["max"] for row in run.view("counters") if row["name"].startswith("gpu")}
    assert sensors == {"gpu0.utilization": 83, "gpu0.memory_utilization": 20, "gpu0.memory": 7000, "gpu0.clock": 1410}


def test_one_note_says_why_it_was_not_traced(kymo, stand_ins, cuda):
    program = stand_ins.program("streams.c", "-DCUDA")
    for variables, reason in [
        ({"PRETENDED_VERSION": "140000"}, "this version of CUPTI is not known"),
        ({"LD_LIBRARY_PATH": str(cuda / "lib")}, "CUPTI answered CUPTI_ERROR"),
        ({"PRETENDED_DRIVER": "10020"}, "no libcupti that fits the driver was found"),
        ({"CUDA_INJECTION64_PATH": "absent.so"}, "kymo left CUDA_INJECTION64_PATH to the tool"),
    ]:
        run = kymo.record(program, env=stand_ins.env | variables)
        notes = run.health()["notes"]
        assert run.result.stdout == "0 0 0 0 0 0\n"
        assert (notes.count("CUDA was not traced"), f"CUDA was not traced: {reason}" in notes) == (1, True), notes


def test_a_wait_claims_only_its_own_device(stand_ins):
    run = stand_ins.play("devices")
    _, _, waits, _ = links(run, "flows")
    assert waits == {("on second", "cudaDeviceSynchronize"): 1, ("on first", "cudaStreamSynchronize"): 1}
    rows = run.view("gpu")
    assert (rows.named("on first")["device"], rows.named("on second")["device"]) == (FIRST, SECOND)
    # Neither kymo's own calls nor trivial ones are rows.
    assert not {"cudaGetLastError", "cuDeviceGetName"} & run.functions().calls().keys()


def test_a_device_is_named_by_its_address_and_not_its_number(stand_ins):
    run = stand_ins.play("devices", env={"CUDA_VISIBLE_DEVICES": "1"})
    assert run.view("gpu").named("on first")["device"] == SECOND


@pytest.mark.slow
def test_each_thread_has_its_own_default_stream(stand_ins):
    _, _, waits, _ = links(stand_ins.play("threads"), "flows")
    assert waits == {
        ("of other thread", "cudaStreamSynchronize_ptsz"): 1,
        ("of main thread", "cudaDeviceSynchronize"): 1,
    }


def test_the_nodes_of_a_graph_belong_to_its_launches(stand_ins):
    run = stand_ins.play("graph")
    for mode in MODES:
        done, launches, waits, dependencies = links(run, mode)
        assert done == dict.fromkeys(["fill", "first node", "second node"], 3)
        assert (launches, dependencies) == ({("cudaGraphLaunch", name): 3 for name in done}, {})
    assert waits == {("second node", "cudaStreamSynchronize"): 3}
    assert losses(run) == (0, "")


def test_allocations_and_kinds_of_copies(stand_ins):
    run = stand_ins.play("copies")
    assert allocations(run) == {(FIRST, "device", "copies"): (4096, 4096), ("host", "pinned", "copies"): (2000, 2000)}
    assert copy_kinds(run) == {1000: (1, 0), 2000: (0, 0), 3000: (0, 0), 500: (1, 1)}


def test_unified_memory(stand_ins):
    run = stand_ins.play("unified")
    assert (migrations(run), losses(run)) == ({"unified": (FIRST, 8192, 4096, 3, 1)}, (0, ""))
    run = stand_ins.play("unified", env={"PRETEND_NO_UNIFIED": "1"})
    assert work(run) == {"touch": 1}
    assert "migrations are missing: CUPTI answered CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED" in run.result.stderr


def test_records_without_times_and_dropped_ones_are_counted_once(stand_ins):
    run = stand_ins.play("losses")
    assert (work(run), run.health()["lost_events"]) == ({"kept": 1}, 2)


def test_the_programs_calls_start_and_stop_recording_if_asked(stand_ins):
    assert work(stand_ins.play("profiler")) == {"before": 1, "within": 1, "after": 1}
    assert work(stand_ins.play("profiler", flags=["--profiler-api", "--start-stopped"])) == {"within": 1}


def test_at_exit_it_waits_for_all_devices(stand_ins):
    run = stand_ins.play("leave", "slow", status=3)
    assert (work(run), losses(run)) == ({"slow": 1, "short": 1}, (0, ""))


def test_at_exit_it_does_not_wait_for_ever(stand_ins):
    run = stand_ins.play("leave", "endless", status=3)
    lost, notes = losses(run)
    assert (work(run), lost) == ({"short": 1}, 1)
    assert "had not ended a second after the program is missing (kernels and copies: 1)" in notes


ALL_WORK = {"host to device": 5, "fill": 5} | dict.fromkeys(
    ["before", "first session", "between", "second session", "after"], 1
)


def run_cupti_user(kymo, stand_ins, *arguments, env=None):
    """It must get what it gets without kymo."""
    command, env = [stand_ins.program("cupti_user.c"), *arguments], stand_ins.env | (env or {})
    run, alone = kymo.record(*command, env=env), execute(command, env=env).stdout
    assert "record: second session, in ticks" in alone
    assert "failed" not in alone
    assert run.result.stdout == alone
    return run


@pytest.mark.parametrize("arguments", ["", "early", "early teardown"])
def test_a_program_that_uses_cupti_and_kymo_both_get_all(kymo, stand_ins, arguments):
    run = run_cupti_user(kymo, stand_ins, *arguments.split())
    assert (work(run), losses(run)) == (ALL_WORK, (0, ""))
    assert run.functions().calls()["cudaLaunchKernel"] == 5
    # The program's clock runs three times as fast, from another origin.
    for name in ("before", "second session", "after"):
        row = run.view("gpu").named(name)
        assert (row["total_ns"], row["delay_ns"] > 1) == (pytest.approx(100_000, rel=0.5), True)


def test_it_says_what_the_program_kept_from_it(kymo, stand_ins):
    run = run_cupti_user(kymo, stand_ins, "copies")
    lost, notes = losses(run)
    assert (ALL_WORK.keys() - work(run).keys(), lost) == ({"first session"}, 1)
    assert "CUDA's kernels are missing from the time in which the program used CUPTI itself" in notes


def test_it_gives_way_to_another_copy_of_cupti(kymo, stand_ins):
    other = stand_ins.place_cupti("other/libcupti.so.12")
    run = run_cupti_user(kymo, stand_ins, env={"CUPTI_LIBRARY": str(other)})
    assert work(run) == {"before": 1, "host to device": 1, "fill": 1}
    assert "CUDA was traced only in part: the program uses another copy of CUPTI" in run.health()["notes"]


def test_the_real_cupti_answers_the_program_as_without_kymo(kymo, stand_ins, cuda):
    command, env = [stand_ins.program("cupti_user.c"), "early"], {"CUPTI_LIBRARY": str(cuda / "lib" / "libcupti.so")}
    run = kymo.record(*command, env=env)
    assert run.result.stdout == execute(command, env=env).stdout != ""
    assert run.health()["hooks_missed"] == 0


TOOLKIT, PACKAGES = "cuda/targets/x86_64-linux/lib", "lib/python3/site-packages"
# A library that the program has loaded, variables, and files of CUPTI. The first of those is the right one.
LAYOUTS = {
    "toolkit 11": (f"{TOOLKIT}/libcudart.so.11.0", {}, ["cuda/extras/CUPTI/lib64/libcupti.so.11.8"]),
    "conda": ("env/lib/libcudart.so.12", {"CUDA_HOME": "a"}, ["env/lib/libcupti.so.12", "a/lib/libcupti.so.12"]),
    "pip": (
        f"{PACKAGES}/nvidia/cuda_runtime/lib/libcudart.so.12",
        {},
        [f"{PACKAGES}/nvidia/cuda_cupti/lib/libcupti.so.12"],
    ),
    "static in a wheel": (f"{PACKAGES}/solver/core.so", {}, [f"{PACKAGES}/nvidia/cu12/lib/libcupti.so.12"]),
    "static beside cuBLAS": (f"{TOOLKIT}/libcublas.so.12", {}, [f"{TOOLKIT}/libcupti.so.12"]),
    "static, newer than the driver": (
        "libsolver.so",
        {"CUDA_HOME": "a", "CUDA_PATH": "b"},
        ["b/extras/CUPTI/lib64/libcupti.so.12", "a/lib64/libcupti.so.13"],
    ),
    "the runtime's version": (
        "libcudart.so.11.0",
        {"LD_LIBRARY_PATH": "a", "CUDA_HOME": "b"},
        ["b/lib64/libcupti.so.11.2", "a/libcupti.so.12"],
    ),
    "nvcc": ("libcudart.so.11.0", {"PATH": "a/bin"}, ["a/lib64/libcupti.so.11.8", "a/bin/nvcc"]),
}


def record_in_layout(kymo, build, stand_ins, loaded, variables, files, driver):
    library = kymo.folder / loaded
    library.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(build("other_tool.c", "-shared", "-fPIC", name="tool.so"), library)
    right, *_ = [stand_ins.place_cupti(path) for path in files]
    env = {"LD_LIBRARY_PATH": "", "CUDA_HOME": "", "CUDA_PATH": "", "CONDA_PREFIX": ""}
    env |= {name: str(kymo.folder / folder) for name, folder in variables.items()}
    env |= {"LD_PRELOAD": str(library), "PRETENDED_DRIVER": driver, "TELL_CUPTI_PATH": "1"}
    run = stand_ins.play("devices", env=env)
    assert Path(run.result.stdout.strip()).resolve() == right.resolve()
    return run


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_cupti_that_fits_is_found(kymo, build, stand_ins, layout):
    run = record_in_layout(kymo, build, stand_ins, *LAYOUTS[layout], driver="12040")
    assert losses(run) == (0, "")


def test_a_cupti_older_than_the_runtime_is_the_last_resort(kymo, build, stand_ins):
    files = ["libcupti.so.10.2", "libcupti.so.12"]
    run = record_in_layout(kymo, build, stand_ins, "libcudart.so.11.0", {}, files, driver="11080")
    assert "is older than libcudart.so.11.0" in run.health()["notes"]


def test_the_real_cuda_runtime_without_a_driver(kymo, build, cuda):
    program = build("streams.c", "-DCUDA", cuda / "lib" / "libcudart.so", f"-Wl,-rpath,{cuda}/lib")
    assert kymo.record(program, "default").result.stdout == execute([program, "default"]).stdout


def toolkits(cuda):
    return [cuda / "include", *(path.parent for path in Path("/usr/local").glob("cuda-1[23]*/include/cupti.h"))]


def test_declared_layouts_are_those_of_the_headers(cuda):
    for include in toolkits(cuda):
        result = execute(["gcc", "-fsyntax-only", "-I", include, "-I", ROOT / "src", STAND_INS / "cuda_layouts.c"])
        assert result.returncode == 0, result.stderr


def declared_calls(include):
    for header in ("generated_cuda_meta.h", "generated_cuda_runtime_api_meta.h"):
        for body, name in re.findall(r"typedef struct \w+ {(.*?)} (\w+)_params;", (include / header).read_text(), re.S):
            # The driver's first versions have 32-bit sizes. The runtime tells no version with a call.
            if not re.search("_v1 |unsigned int [Bb]yte", body):
                told = name if "BatchAsync" in name and "_v12" in name else re.sub(r"_v\d{4,}$", "", name)
                yield call_layouts.Call(told, f"{name}_params, ", body)


def test_arguments_are_read_where_the_headers_put_them(tmp_path, build, cuda):
    for include in toolkits(cuda):
        calls = list(declared_calls(include))
        read = call_layouts.compare(tmp_path, build, ["gcc", "-I", include], "#include <cupti.h>", calls)
        assert {"cuMemsetD8Async", "cuMemsetD2D32Async_ptsz", "cudaLaunchKernelExC", "cudaMemcpy3DAsync"} <= read
