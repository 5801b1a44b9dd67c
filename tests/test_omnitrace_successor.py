"""What ROCm Systems Profiler's commands write, and how its settings shape that."""

import re
import shutil
import sys

import pytest
from harness import assert_refused
from omni import names_in
from test_rocm import BACK_ENDS, rocm  # noqa: F401
from test_shmem import pes  # noqa: F401
from test_ucx import LARGE, workers  # noqa: F401

DATABASE, TRACE = "rocpd.db", "perfetto-trace.proto"
COUNTERS = "select distinct name from rocpd_info_pmc"


@pytest.mark.parametrize(
    ("flags", "settings", "files"),
    [
        ("", {}, [DATABASE, TRACE]),
        ("", {"use_rocpd": "on"}, [DATABASE]),
        ("", {"use_rocpd": "off"}, [TRACE]),
        ("-L", {"use_rocpd": "on"}, [DATABASE, TRACE]),
        ("-P", {}, [DATABASE, "wall_clock.txt", "wall_clock.json"]),
        ("--output-format rocpd", {"trace": "on", "profile": "on"}, [DATABASE]),
        ("--output-format proto", {}, [TRACE]),
        ("--output-format pftrace,rocpd", {}, [DATABASE, "perfetto-trace.pftrace"]),
        ("--output-format proto json", {}, [TRACE, "wall_clock.json"]),
        ("--preset=balanced --output-format=txt", {}, ["wall_clock.txt"]),
    ],
)
def test_formats(successor, flags, settings, files):
    successor("run", *flags.split(), "--", "true", **settings)
    assert successor.written() == set(files)


def test_omnitrace_writes_no_database_unasked(omni):
    omni("run", "--", "true")
    assert names_in(omni.out) == {TRACE, "metadata.json", "capture.kymo"}
    assert_refused(omni("run", "--preset=balanced", "--", "true", status=None), 2, "unknown option")


def test_the_database_has_the_profiles_regions(successor, build):
    errors = successor(
        "instrument", "-R", "^(outer|inner)", "--", build("regions.c"), profile="on", use_pid="on"
    ).stderr
    (database,) = successor.out.glob("rocpd-*.db")
    pid = int(database.stem.partition("-")[2])
    assert f"[rocprof-sys][{pid}][rocpd]> Outputting 'out/{database.name}'" in errors
    assert successor.column("select pid from processes order by start", database=database)[0] == pid
    calls = {}
    for name, laps, _ in successor.rows(file=f"wall_clock-{pid}.json"):
        calls[name] = calls.get(name, 0) + laps
    assert len(calls) > 2
    assert dict(successor.query("select name, count(*) from regions group by 1", database=database)) == calls
    outside = """select count(*) from regions child join regions parent on parent.stack_id = child.parent_stack_id
                 where child.start < parent.start or child.end > parent.end"""
    assert successor.column(outside, database=database) == [0]


def test_samples_and_polls_in_the_database(successor):
    spin = [sys.executable, "-c", "import time\nwhile time.process_time() < .15: pass"]
    sampled = "select count(*) > 0 from regions where category = 'timer_sampling'"
    polls = ["--cpu-metrics", "page_rss", "-C", "net:::lo:rx:byte", "--output-format", "rocpd"]
    assert "warning" not in successor("sample", "--sampling-wait", "0", *polls, "--", *spin).stderr
    assert successor.column(sampled) == [1]
    assert {name for name in successor.column(COUNTERS) if "thread" not in name} == {
        "process_physical_memory",
        "network.lo.received_bytes",
    }
    successor.run("rocsys", "--sampling-wait", "0", "--", *spin)
    assert (successor.written(), successor.column(sampled), successor.column(COUNTERS)) == ({DATABASE}, [0], [])


def test_gpu_sensors(successor):
    device = successor.folder / "sys/class/drm/card0/device"
    device.mkdir(parents=True)
    for name, text in {"vendor": "0x1002", "gpu_busy_percent": "71", "pp_dpm_sclk": "0: 1700Mhz *"}.items():
        (device / name).write_text(f"{text}\n")
    options = {"env": {"KYMO_SYSFS": str(successor.folder / "sys")}, "sampling_gpus": 0}
    successor("run", "--use-sampling=off", "--gpu=gfx_clock", "--", "sleep", "0.1", **options)
    assert successor.column("select distinct value from rocpd_pmc_event") == [1700]
    successor("run", "--use-sampling=off", "--gpu", "--", "sleep", "0.1", **options)
    assert successor.column(COUNTERS) == ["device_busy_gfx"]


@pytest.mark.slow
def test_domains_and_their_filters(successor, build, install):
    program = build("streams.c", install("hip.c", "libamdhip64.so.6.3.1"))

    def kept(*flags):
        successor("run", *flags, "--", program)
        calls = set(successor.column("select name from regions where category = 'rocm_hip_api'"))
        counts = [len(successor.query(f"select * from {table}")) for table in ("kernels", "memory_copies")]
        return len(calls), *counts

    assert kept() == (6, 3, 1)
    assert successor.query("select * from memory_allocations") == []
    assert kept("--rocm=kernel") == (0, 3, 0)
    assert successor.sql("select category, count(*) from slice where category like '%hip%' group by 1") == [
        [("device_hip", 3)]
    ]
    assert kept("--rocm=hip_api,mem,memory_allocation") == (6, 0, 1)
    assert successor.column("select size from memory_allocations") == [4096]
    assert kept("-E", "rocm") == (0, 0, 0)
    assert kept("--disable-categories", "rocm_hip_api,rocm_kernel_dispatch") == (0, 0, 1)
    operations = [
        "--rocm-hip-runtime-api-operations",
        "event,stream",
        "--rocm-hip-runtime-api-operations-exclude=Record$",
    ]
    assert kept(*operations, "--rocm-memory-copy-operations", "DEVICE_TO_HOST") == (2, 3, 0)


def test_roctx_pauses_and_resumes(successor, rocm):  # noqa: F811
    rocm.install(**BACK_ENDS["sdk"])
    env = {"LD_LIBRARY_PATH": str(rocm.folder)}
    shutil.copy(rocm.library("hip.c", "libamdhip64.so"), rocm.folder / "librocprofiler-sdk-roctx.so.1")

    def kernels(scenes, *flags):
        successor("run", "--output-format", "rocpd", *flags, "--", rocm.program(), *scenes.split(), env=env)
        return len(successor.query("select * from kernels"))

    paused = "kernel pause_profiler kernel resume_profiler kernel"
    assert [kernels(paused), kernels(paused, "--rocm=hip,kernel")] == [2, 3]
    assert kernels("pause_profiler start_profiler kernel") == 0


def test_reports_on_unified_memory(successor, rocm):  # noqa: F811
    rocm.install(**BACK_ENDS["sdk"]).write("dev/kfd")
    env = {"LD_LIBRARY_PATH": str(rocm.folder), "HSA_XNACK": "1"}
    settings = {"use_unified_memory_profiling": "on", "unified_memory_output_path": "out/ump"}
    successor("run", "--", rocm.program(), "unified", env=env, **settings)
    report = successor.json("ump/unified_memory.json")
    triggers = {"gpu_page_fault": 1, "cpu_page_fault": 1, "prefetch": 0, "ttm_eviction": 0, "unknown": 0}
    assert report["summary"] == {"total_page_faults": 1, "xnack_enabled": True, "migration_triggers": triggers}
    (device,) = report["devices"]
    sums = {way: (s["count"], s["total_size_bytes"], s["total_time_ns"]) for way, s in device["migrations"].items()}
    assert sums == {"host_to_device": (1, 8192, 3000), "device_to_host": (1, 4096, 2000), "device_to_device": (0, 0, 0)}
    text = " ".join((successor.out / "ump/unified_memory.txt").read_text().split())
    assert "1 8.0000KB 8.0000KB 8.0000KB 8.0000KB 0.0030ms 2.73 GB/s Host To Device" in text
    assert text.endswith("Total Page Faults: 1 Migration Triggers: GPU page fault: 1 CPU page fault: 1")


@pytest.mark.slow
def test_selected_regions(successor, build, install):
    # One stand-in has the functions of both libraries.
    hip = install("hip.c", "libamdhip64.so.6.3.1")
    program = build("selected_ranges.c", install("hip.c", "libroctx64.so.4", flags=["-DhipLaunchKernel=unused"]), hip)

    def kept(*flags):
        errors = successor("run", "--output-format", "rocpd", *flags, "--", program).stderr
        marks = successor.column("select name from samples where category = 'rocm_marker_api' order by timestamp")
        assert successor.column("select name from kernels order by start") == marks
        assert successor.column("select count(*) from regions where name = 'hipLaunchKernel'") == [len(marks)]
        assert ("no range of such a name" in errors) == (not marks)
        return " ".join(marks)

    assert kept() == "before in_outer in_inner after_inner after"
    assert kept("--selected-regions", "Inner") == "in_inner"
    assert kept("-e", "ROCPROFSYS_SELECTED_REGIONS=Inner, Main loop") == "in_outer in_inner after_inner"
    assert kept("--selected-regions", "Main") == ""


@pytest.mark.slow
def test_openmp_has_the_newer_names_in_the_database(successor, build):
    program = [build("causes.c", "-fopenmp"), "region_imbalance", "healthy"]
    successor("run", "--parallel=openmp", "--rocm-ompt-operations", "parallel", "--", *program)
    assert successor.column("select name from regions where category = 'rocm_ompt_api'") == ["omp_parallel"] * 2


@pytest.mark.slow
@pytest.mark.parametrize("mpi", ["mpich"], indirect=True)
def test_rank_filters(successor, mpi):
    def run(*flags, wrapper=()):
        command = [*mpi.launcher(), *wrapper, "rocprof-sys-run", *flags, "--", mpi.ranks, "messages"]
        errors = successor.run(*command, use_pid="on").stderr
        ranks = [
            successor.column("select json_extract(extdata, '$.rank') from rocpd_info_process", database=path)
            for path in successor.out.glob("rocpd-*.db")
        ]
        traced = sorted(int(path.stem.rpartition("-")[2]) for path in successor.out.glob("perfetto-trace-*"))
        assert sorted(ranks) == [[rank] for rank in traced]
        assert list(successor.out.glob(".*")) == []
        return traced, sorted(set(map(int, re.findall(r"\[(\d)\]\[\w+\]> Outputting", errors)))), errors

    traced, told, errors = run("--rank-filter-logs", "1", "--rank-filter-output", "7", "--merge-perfetto-files")
    assert (traced, told, errors.count("RANK_FILTER_LOGS=1")) == ([0, 1], [1], 1)
    assert "has no rank 7, so all ranks pass" in errors
    assert successor.sql("select count(*) from slice where name = 'MPI_Finalize'", trace="merged.proto") == [[(2,)]]
    swapped = ["sh", "-c", 'MY_RANK=$((1 - PMI_RANK)) exec "$@"', "sh"]
    assert run("--rank-filter-output", "0", "--rank-filter-id", "MY_RANK", wrapper=swapped)[:2] == ([1], [1])


@pytest.mark.slow
def test_ucx(successor, workers):  # noqa: F811
    calls = "select count(*) from regions where category = 'ucx' and name = 'ucp_tag_send_nbx'"
    for switch, count in ((None, 0), ("on", 4)):
        settings = {"use_ucx": switch} if switch else {}
        successor("run", "--", workers, env={"UCX_TLS": "sysv,posix,self"}, **settings)
        assert successor.column(calls) == [count]
    counted = (
        "select distinct name from counter join counter_track t on t.id = track_id where name like 'UCX%' and value"
    )
    large, any_size = successor.sql(f"{counted} >= {LARGE}", f"{counted} > 0 order by 1")
    assert ("UCX Comm Send",) in large and any_size == [("UCX Comm Recv",), ("UCX Comm Send",)]


@pytest.mark.slow
def test_openshmem(successor, pes):  # noqa: F811
    *launcher, program, mode = pes(3, "transfers")
    successor.run(*launcher, "rocprof-sys-run", "--", program, mode, use_shmem="on", shmem_reject_list="reduction")
    calls = dict(successor.query("select name, count(*) from regions where category = 'shmem' group by 1"))
    assert (calls["shmem_long_put"], calls["shmem_barrier_all"]) == (10, 15)
    assert not calls.keys() & {"shmem_calloc", "shmem_long_atomic_add", "shmem_long_sum_to_all"}


def test_rocsys(successor, build):
    program = build("regions.c")
    successor.run("rocsys", "rewrite", "-o", "copy", "-i", "0", "--", program)
    successor.run("rocsys", "profile", "--", "./copy")
    assert successor.column("select count(*) > 1 from regions where category = 'host'") == [1]
    successor.run("rocsys", "rewrite", "--", program)
    assert (successor.folder / program.name).exists()
    assert "USE_ROCPD" in successor.run("rocsys", "avail").stdout
    assert "rewrite" in successor.run("rocsys").stdout
    assert "v1.9.0" in successor.run("rocsys", "--version").stdout
    assert_refused(successor.run("rocsys", "sample", "--", "true", status=None), 2, "unknown subcommand")


def test_libraries_that_get_no_probes(successor, build):
    program = build("streams.c", "-Wl,--unresolved-symbols=ignore-all", "-Wl,--no-as-needed", "-lm")

    def modules(*flags):
        words = ["--simulate", "--dump-info", "--print-instrumented", "modules", "-i", "0", *flags, "--", program]
        return "libm" in successor("instrument", *words).stdout

    assert [modules(), modules("--exe-only"), modules("--max-library-functions", "50")] == [True, False, False]
