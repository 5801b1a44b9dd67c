"""ROCm Systems Profiler's presets, domain flags, help and settings."""

import json
import re

import pytest
from harness import assert_refused

TIMELINES, TABLES = {"rocpd.db", "perfetto-trace.proto"}, {"wall_clock.txt", "wall_clock.json"}
# As its manual has them: the files, the rate of samples, and one thing more.
PRESETS = {
    "balanced": (TIMELINES | TABLES, 50, {"USE_AMD_SMI": True}),
    "detailed": (TIMELINES | TABLES, 300, {"SAMPLING_CPUS": "all", "CPU_FREQ_ENABLED": True}),
    "profile-only": (TABLES, None, {"FLAT_PROFILE": True}),
    "trace-gpu": (TIMELINES, None, {"AMD_SMI_METRICS": "busy,mem_usage,power,temp"}),
    "trace-hw-counters": ({"rocpd.db"} | TABLES, None, {"ROCM_EVENTS": "VALUUtilization,Occupancy"}),
    "workload-trace": (TIMELINES | TABLES, None, {"USE_RCCLP": True, "PERFETTO_BUFFER_SIZE_KB": 2048000}),
    "profile-mpi": (TABLES, None, {"USE_AMD_SMI": False}),
    "trace-hpc": (TIMELINES | TABLES, None, {"USE_OMPT": True, "USE_KOKKOSP": True, "FLAT_PROFILE": True}),
    "trace-openmp": (TIMELINES, None, {"USE_OMPT": True, "ROCTRACER_HSA_API": False}),
    "runtime-trace": (TIMELINES | TABLES, None, {"USE_RCCLP": True, "ROCTRACER_HSA_API": False}),
    "sys-trace": (TIMELINES | TABLES, None, {"USE_RCCLP": True, "ROCTRACER_HSA_API": True}),
}


def exported(successor, *flags, **options):
    return json.loads(successor("run", *flags, "--export-config", plain=False, **options).stdout)


@pytest.mark.parametrize("name", PRESETS)
def test_preset(successor, name):
    files, rate, more = PRESETS[name]
    successor("run", f"--preset={name}", "--", "true")
    settings = successor.settings()
    assert {file for file in successor.written() if not file.startswith("papi")} == files
    assert (settings["SAMPLING_FREQ"] if settings["USE_SAMPLING"] else None) == rate
    assert more.items() <= settings.items()
    assert re.search(rf"^  {name} +\w", successor("sample", "--list-presets").stdout, re.M)
    # What is saved can be loaded, and is then saved alike.
    successor("run", f"--{name}", "--export-config=saved.json", plain=False)
    saved = json.loads((successor.folder / "saved.json").read_text())
    again = exported(successor, "--preset=./saved.json")
    assert (saved.pop("metadata")["name"], again.pop("metadata")["name"]) == (name, "./saved.json")
    assert again == saved


def test_verbose_needs_no_level(successor):
    successor("sample", "--balanced", "-v", "--", "true")
    assert successor.settings()["VERBOSE"] == 1


def test_flags_override_a_preset_which_overrides_variables(successor):
    flags = ["--gpu=temperature,power", "--preset=trace-hpc", "--rocm=hip,kernels", "--cpu", "--profile"]
    successor("sample", *flags, "--", "true", use_ompt="off", max_depth=7)
    assert {
        "AMD_SMI_METRICS": "temp,power",
        "ROCM_DOMAINS": "hip_runtime_api,kernel_dispatch",
        "USE_SAMPLING": True,
        "FLAT_PROFILE": False,
        "USE_OMPT": True,
        "MAX_DEPTH": 7,
    }.items() <= successor.settings().items()
    assert exported(successor, "--preset=balanced", "--cpu")["sampling"]["frequency_hz"] == {"value": 100}
    assert exported(successor, "--cpu=20", "-f", "30")["sampling"]["frequency_hz"] == {"value": 30}
    for flag, names in (("--parallel", "mpi openmp kokkos rccl"), ("--parallel=omp,ucx", "openmp ucx")):
        runtimes = exported(successor, flag)["domains"]["parallel"]["runtimes"]
        assert runtimes == dict.fromkeys(names.split(), {"enabled": True})
    assert "no place for ROCPROFSYS_WIDTH" in successor("run", "--width", "3", "--export-config").stderr


def test_presets_of_ones_own(successor):
    (successor.folder / "mine").mkdir()
    preset = {
        "metadata": {"name": "ours", "description": "for the team", "category": "site"},
        "sampling": {"enabled": True, "frequency_hz": {"value": 77, "unit": "Hz"}, "timer": {"value": "realtime"}},
        "domains": {"rocm": {"api_domains": {"hsa_api": {"enabled": False}, "marker_api": {"enabled": True}}}},
        "hardware_counters": {"enabled": False, "papi_events": {"value": ["PAPI_TOT_INS"]}},
        "advanced": {"timemory_components": {"value": ["wall_clock", "peak_rss"]}, "colour": {"value": 1}},
    }
    (successor.folder / "mine/ours.json").write_text(json.dumps(preset))
    errors = successor("run", "--preset=ours", "--", "true", preset_dir="mine").stderr
    assert re.findall("warning: (.*)", errors) == [
        "mine/ours.json: advanced.colour is no part of a preset, and is ignored"
    ]
    assert {
        "SAMPLING_FREQ": 77,
        "SAMPLING_REALTIME": True,
        "ROCM_DOMAINS": "marker_api",
        "TIMEMORY_COMPONENTS": "wall_clock,peak_rss",
    }.items() <= successor.settings().items()
    assert re.search(r"site:\n  ours +for the team", successor("run", "--list-presets", preset_dir="mine").stdout)
    assert "ROCPROFSYS_SAMPLING_FREQ = 77\n" in successor("run", "--explain", "mine/ours.json").stdout
    assert_refused(successor("run", "-c", "mine/ours.json", "--", "true", status=None), 2, "--preset")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{\n"sampling": {]}', ["p.json:2"]),
        ("[]", ["object"]),
        ('{"sampling": 1}', ["sampling must be an object"]),
        ('{"sampling": {"enabled": "perhaps"}}', ["sampling.enabled", "true or false"]),
        ('{"sampling": {"frequency_hz": {"value": "fast"}}}', ["sampling.frequency_hz", "fast"]),
        ('{"sampling": {"frequency_hz": {}}}', ["sampling.frequency_hz", "value"]),
        ('{"domains": {"rocm": {"api_domains": {"kernel_despatch": true}}}}', ["kernel_dispatch"]),
        ('{"rocprofiler-systems": {"settings": {}}}', ["--config"]),
    ],
)
def test_wrong_presets(successor, text, words):
    (successor.folder / "p.json").write_text(text)
    assert_refused(successor("run", "--preset=p.json", "--", "true", status=None), 2, "p.json", *words)


@pytest.mark.parametrize(
    ("flags", "word"),
    [
        ("--preset=balance", "balanced"),
        ("--preset=absent.json", "absent.json"),
        ("--explain=detail", "detailed"),
        ("--balanced --preset=detailed", "one preset"),
        ("--gpu=tmp", "temp"),
        ("--rocm=kernal_dispatch", "kernel_dispatch"),
        ("--cpu=0", "--cpu"),
        ("--cpu=fast", "fast"),
        ("--parallel=mpx", "mpx"),
        ("--output-format csv", "rocpd"),
        ("--output-format rocpd -T", "exclude"),
        ("--help=nothing", "sampling"),
        ("--log-level loud", "debug"),
        ("--cpu-metrics heat", "page_faults"),
        ("--rocm-hip-runtime-api-operations (", "regular expression"),
        ("-e ROCPROFSYS_USE_ROCPDB=1", "ROCPROFSYS_USE_ROCPD"),
    ],
)
def test_wrong_flags(successor, flags, word):
    assert_refused(successor("run", *flags.split(), "--", "true", status=None), 2, word)


def test_help(successor):
    def flags_in(*words):
        text = successor("run", *words).stdout
        assert max(map(len, text.splitlines())) <= 100
        return text, set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", text))

    summary, named = flags_in("--help")
    topics = re.findall(r"^  ([a-z]+) ", summary.partition("Topics")[2], re.M)
    assert " ".join(topics) == (
        "all preset general output tracing profiling sampling process counters backend execution debug misc "
        "gpu cpu rocm parallel"
    )
    found = {topic: flags_in(f"--help={topic}")[1] for topic in topics}
    assert named - {"--help"} <= found["all"] >= {"--use-ucx", "--kill-delay", "--rocm-domains", "--balanced"}
    assert {"--sample-cputime", "--sampling-realtime-freq"} <= found["sampling"] - found["tracing"]
    assert {"--gpu", "--gpus", "--use-amd-smi"} <= found["gpu"] - found["cpu"]
    assert flags_in("--help", "output")[1] == found["output"] >= {"--output-format"}


def test_newer_settings_act_or_say_why_not(successor):
    followed = """USE_AMD_SMI=OFF USE_ROCM=OFF USE_ROCPD=ON USE_UCX=ON USE_SHMEM=ON AMD_SMI_METRICS=busy,gfx_clock
        CPU_METRICS=memory,load MERGE_PERFETTO_FILES=OFF LOG_LEVEL=info ROCM_GROUP_BY_QUEUE=false KILL_DELAY=0
        ROCM_KFD_PAGE_FAULT_OPERATIONS= SAMPLING_AINICS=none RANK_FILTER_OUTPUT= TRACE_LEGACY=false"""
    (successor.folder / "a.cfg").write_text("\n".join(f"ROCPROFSYS_{line}" for line in followed.split()))
    assert "warning" not in successor("run", "-c", "a.cfg", "--", "true").stderr
    assert {"USE_AMD_SMI": False, "USE_OPENSHMEM": True, "USE_ROCTX": False}.items() <= successor.settings().items()
    lacking = """USE_UNIFIED_MEMORY_PROFILING=ON USE_HIPFILE=ON GPU_PERF_COUNTERS=SQ_WAVES KILL_DELAY=3
        ROCM_GROUP_BY_QUEUE=ON ROCM_SPM_EVENTS=SQ_WAVES ROCM_DOMAINS=kfd_events AMD_SMI_METRICS=xgmi
        ROCM_KFD_QUEUE_OPERATIONS=a ROCM_HIP_RUNTIME_API_OPERATIONS_ANNOTATE_BACKTRACE=a SAMPLING_AINICS=absent0
        PERFETTO_FLUSH_PERIOD_MS=5 PAPI_NET_REFRESH_LATENCY=5 RANK_FILTER_LOGS=1"""
    (successor.folder / "a.cfg").write_text("\n".join(f"ROCPROFSYS_{line}" for line in lacking.split()))
    errors = successor("run", "-c", "a.cfg", "--", "true").stderr
    assert [line for line in lacking.split() if not re.search(rf"_{line.partition('=')[0]}\b", errors)] == []


def test_log_levels(successor):
    def kinds(level):
        errors = successor("run", "--log-level", level, "--", "true", kill_delay=1, log_file=f"{level}.log").stderr
        log = successor.folder / f"{level}.log"
        assert errors == (log.read_text() if log.exists() else "")
        return [word for word in ("KILL_DELAY=1", "Outputting", "warning") if word in errors]

    assert [len(kinds(level)) for level in ("debug", "info", "warning", "off")] == [3, 2, 1, 0]
    (successor.folder / "file").touch()
    assert "warning: cannot write" in successor("run", "--", "true", log_level="off", output_prefix="../file/").stderr


def test_a_generated_config_leaves_the_domains_in_charge(successor):
    successor("avail", "-G", "all.cfg", "--all", plain=False)
    text = (successor.folder / "all.cfg").read_text()
    assert re.search(r"ROCPROFSYS_USE_AMD_SMI += true", text)
    assert "warning" not in successor("run", "-c", "all.cfg", "--rocm=hsa,marker", "--", "true").stderr
    assert {"ROCTRACER_HSA_API": True, "ROCTRACER_HIP_API": False}.items() <= successor.settings().items()


def test_avail(successor, omni):
    domains = dict(
        line.split(",")[:2] for line in successor("avail", "--list-domains", "--csv").stdout.split("\n")[:-2]
    )
    assert (domains["kernel_dispatch"], domains["kfd_events"]) == ("true", "false")
    assert "ROCPROFSYS_ROCM_RCCL_API_OPERATIONS_EXCLUDE" in successor("avail", "--list-operations", "rccl").stdout
    assert_refused(successor("avail", "--list-operations", "nothing", status=None), 2, "--list-domains")
    assert "gfx_clock" in successor("avail", "-bd", "-r", "AMD_SMI_METRICS").stdout
    assert "net:::lo:rx:byte" in successor("avail", "-H", "-r", "net").stdout
    assert not re.search("ROCPD|AMD_SMI", omni("avail", "--all").stdout)
