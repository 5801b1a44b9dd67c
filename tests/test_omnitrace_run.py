"""omnitrace-run, -sample, -causal and -python, and the files that they leave."""

import hashlib
import json
import re
import sys

import pytest
from harness import MS, PROGRAMS, assert_refused, execute, told
from omni import names_in


@pytest.fixture
def regions(build):
    return build("regions.c")


def test_sample_ls(omni):
    result = omni("sample", "-f", "1000", "--", "ls", "-la", PROGRAMS, plain=False)
    assert result.stdout == execute(["ls", "-la", PROGRAMS]).stdout
    (trace,) = omni.folder.glob("omnitrace-ls-output/????-??-??_??.??/perfetto-trace-*.proto")
    pid = trace.stem.rpartition("-")[2]
    assert names_in(trace.parents[1]) == {
        f"{trace.parent.name}/{name}" for name in (trace.name, f"metadata-{pid}.json", f"capture-{pid}.kymo")
    }
    assert f"[omnitrace][{pid}][perfetto]> Outputting '{trace.relative_to(omni.folder)}'" in result.stderr
    assert omni.sql("select name, category, depth from slice", trace=trace) == [[("ls", "host", 0)]]
    metadata = json.loads(trace.with_name(f"metadata-{pid}.json").read_text())["omnitrace"]["metadata"]
    assert metadata["settings"]["OMNITRACE_SAMPLING_FREQ"]["value"] == 1000
    assert omni.kymo("report", trace.parent).returncode == 0


def test_samples_inside_a_wait_do_not_hide_it(omni, build):
    times = told(omni("run", "-TP", "-S", "cputime", "realtime", "--sampling-wait", "0", "--", build("roused.c")))
    [[(drawn_ns,)]] = omni.sql("select sum(dur) from slice where name = 'napper'")
    # The sleep and the handler's work, with or without the handler's preemptions, to within a few samples.
    margin = 12 * MS
    assert times["napper"] - times["preempted"] - margin <= drawn_ns <= times["napper"] + margin


def test_samples_and_counters(omni, build):
    omni("run", "-TPHD", "-S", "cputime", "realtime", "--sampling-wait", "0", "--cpus", "0", "--", build("shares.c"))
    cpu, wall = omni.sums("sampling_cpu_clock"), omni.sums("sampling_wall_clock")
    assert cpu["sixty"] == pytest.approx(0.6, rel=0.15)
    assert wall["napper"] > 0.2 > cpu["napper"]
    assert omni.sums("sampling_percent")["main"] > 90
    tracks, tops, counters = omni.sql(
        "select distinct track.name from slice join track on track.id = track_id where slice.name = 'sixty'",
        "select name from slice where category = 'timer_sampling' and depth = 0",
        "select name from counter_track",
    )
    assert re.fullmatch(r"Thread 0 \(S\) \d+", tracks[0][0])
    assert tops == [("samples [omnitrace]",)]
    assert {("CPU Memory Usage (S)",), ("CPU Frequency [0] (S)",), ("Thread CPU time [0] (S)",)} <= set(counters)
    assert ("CPU Frequency [1] (S)",) not in counters
    # The first half second is left out by default.
    omni("sample", "-P", "--", build("shares.c"))
    assert omni.sums("sampling_cpu_clock")["sixty"] < 0.2


def test_status_and_children(omni, regions):
    result = omni("run", "-P", "--", "sh", "-c", f"{regions}; exit 7", status=7)
    assert "fork() called on PID" in result.stderr
    assert omni.calls()["step"] == 30
    assert not (omni.out / "perfetto-trace.proto").exists()
    assert omni("run", "echo", "-n", "alone", enabled="off").stdout == "alone"
    assert_refused(omni("run", "--", "absent-program", status=None), 127, "absent-program")


def test_profile_shapes(omni, regions):
    omni("run", "-P", "--", regions)
    whole = omni.rows()
    assert whole[0] == ("regions", 1, 0)
    assert [laps for name, laps, _ in whole if name == "step"] == [10, 10, 10]
    created = [name for name, _, _ in whole].index("pthread_create")
    assert whole[created + 1] == ("start_thread", 1, whole[created][2] + 1)
    assert "| |1>>> " in (omni.out / "wall_clock.txt").read_text()
    omni("run", "-F", "--", regions, collapse_threads="on")
    assert ("step", 30, 0) in omni.rows()
    omni("run", "-P", "--", regions, timeline_profile="on")
    assert [laps for name, laps, _ in omni.rows() if name == "step"] == [1] * 30
    omni("run", "-P", "--", regions, max_depth=1)
    assert omni.rows() == [row for row in whole if row[2] <= 1]
    omni("run", "-P", "--", regions, disable_categories="user")
    assert "step" not in omni.calls()


def test_tree_for_hatchet(kymo, regions):
    run = kymo.record(regions)
    component = json.loads(kymo("export", run.folder, "--format", "timemory", "-o", "-").stdout)["timemory"][
        "wall_clock"
    ]
    assert (component["type"], "graph" in component) == ("wall_clock", False)

    def steps(tree):
        node = tree["node"]
        assert len(node["tid"]) == len(node["pid"]) == 1
        assert node["exclusive"]["stats"]["sum"] <= node["inclusive"]["stats"]["sum"] + 1e-9 or not node["hash"]
        own = node["inclusive"]["entry"]["laps"] if node["prefix"] == "step" else 0
        return own + sum(map(steps, tree["children"]))

    assert sum(steps(root) for rank in component["mpi"] for root in rank) == 30


def test_components_and_formats(omni, build):
    command = [build("causes.c", "-fopenmp"), "growing_memory"]
    components = "wall_clock,peak_rss page_rss;thread_cpu_clock num_minor_page_faults likwid_marker"
    flags = ["-TP", "--profile-format", "json", "console", "-C", "perf::PERF_COUNT_SW_PAGE_FAULTS"]
    result = omni(
        "run", *flags, "--", *command, timemory_components=components, timing_units="msec", memory_units="KiB"
    )
    assert "likwid_marker is not available" in result.stderr
    assert re.search(r"\| wall_clock \| msec  \| \d{4}\.\d{6} \|", result.stdout)
    assert not list(omni.out.glob("*.txt"))
    for component in ("peak_rss", "page_rss"):
        assert omni.sums(component)["causes"] == pytest.approx(150 * 1024, rel=0.15)
    faults = omni.sums("num_minor_page_faults", "minor_page_faults.json")["causes"]
    assert omni.sums("papi_array")["causes"] == pytest.approx(faults, rel=0.1, abs=50)
    assert omni.sql("select count(*) from args where key = 'debug.thread_cpu_clock'") == [[(1,)]]


def test_difference(omni, build):
    program = build("causes.c", "-fopenmp")
    omni("run", "-P", "-o", "before", "--", program, "hot_function", "healthy", use_pid="on")
    before = json.loads(next(omni.folder.glob("before/wall_clock-*.json")).read_text())
    omni("run", "-P", "--profile-diff", "before", "--", program, "hot_function")
    expected = (
        omni.sums("wall_clock")["causes"] - before["timemory"]["wall_clock"]["ranks"][0]["graph"][0]["stats"]["sum"]
    )
    assert omni.sums("wall_clock", "wall_clock.diff.json")["causes"] == pytest.approx(expected)


def test_windows(omni, build):
    program = build("causes.c", "-fopenmp")
    omni("run", "-P", "--trace-wait", "0.1", "--trace-duration", "0.2", "--", program, "outlier_call", "healthy")
    ((name, laps, depth),) = omni.rows()
    assert (name, depth) == ("step", 0)
    assert 1 <= laps <= 22
    omni("run", "-P", "--periods", "0:0.05", "0.1:0.05:2", "--", program, "outlier_call", "healthy")
    assert 1 <= omni.calls()["step"] <= 19


def test_buffer_size(omni, build):
    omni("instrument", "-R", "tiny", "-o", "calls.inst", "--", build("calls.c"))
    starts = []
    for policy in ("discard", "ring_buffer"):
        flags = ["--trace-buffer-size=200", "--trace-fill-policy", policy]
        assert (
            "PERFETTO_BUFFER_SIZE_KB, the trace holds only" in omni("run", *flags, "--", "./calls.inst", 200_000).stderr
        )
        assert 100 * 1024 < (omni.out / "perfetto-trace.proto").stat().st_size <= 200 * 1024
        starts.append(omni.sql("select count(*) > 0 from slice where name = 'calls.inst'"))
    assert starts == [[[(1,)]]] * 2


def test_path_keys(omni):
    path = "%tag%/%argv_hash%/%arg1%-%arg5%_%env{PLACE}%.%j.%r.%s.%cfg{OMNITRACE_MODE}%"
    omni("run", "-o", path, "first", "--", "/bin/echo", "./a/b", env={"PLACE": "größe x", "SLURM_JOB_ID": "12"})
    digest = hashlib.md5(b"bin_echo_a_b").hexdigest()
    assert (omni.folder / f"echo/{digest}/a_b-größe x.12.0.1.sampling/first-perfetto-trace.proto").exists()
    omni("run", "-o", "%pid%", "sub/", "--trace-file", "else/where.pb", "--", "sh", "-c", "echo $$ > pid")
    assert (omni.folder / (omni.folder / "pid").read_text().strip() / "sub/metadata.json").exists()
    assert (omni.folder / "else/where.pb").exists()
    assert not list(omni.folder.rglob(".kymo-*"))


@pytest.mark.parametrize("mpi", ["openmpi"], indirect=True)
@pytest.mark.parametrize("by_flag", [False, True])
def test_ranks(omni, mpi, by_flag):
    inner = ["omnitrace-run", "-TP", "--"]
    outer = ["omnitrace-run", "-TP", "-l", "ranks$", "--"]
    omni.run(
        *(outer if by_flag else []), *mpi.launcher(), *([] if by_flag else inner), mpi.ranks, "messages", use_pid="on"
    )
    assert ("MPI_Recv", 10) in [row[:2] for row in omni.rows(file="wall_clock-1.json")]
    assert "| |1|0>>> ranks" in (omni.out / "wall_clock-1.txt").read_text()
    sends, sent = omni.sql(
        "select count(*) from slice where name = 'MPI_Send' and category = 'mpi' "
        "and extract_arg(arg_set_id, 'debug.tag') = 100",
        "select max(value) >= 4000 from counter join counter_track on counter_track.id = track_id "
        "where name = 'MPI Comm Send'",
        trace="perfetto-trace-0.proto",
    )
    assert (sends, sent) == ([(10,)], [(1,)])


def test_openmp_kokkos_and_devices(omni, build, opencl):
    omni("run", "-P", "-I", "ompt", "--", build("causes.c", "-fopenmp"), "region_imbalance", "healthy")
    assert omni.calls()["ompt_parallel"] == 2
    omni("run", "-TP", "--", opencl, "starved")
    assert omni.rows("roctracer") == [("tiny", 20, 0)]
    query = "select count(*), track.name from flow join slice on slice.id = slice_in join track on track.id = track_id"
    (((arrows, track),),) = omni.sql(f"{query} where category = 'device_hip'")
    assert arrows == 20
    assert re.fullmatch(r"HIP Activity Device \d+, Queue \d+", track)


@pytest.mark.parametrize("compiler", ["gcc", "g++"])
def test_user_api(omni, build, compiler):
    program = build("old_api.c", "-w", "-fpermissive", *omni.link_flags(), compiler=compiler)
    assert omni.run(program).stdout == "1 0 3 4\n"
    assert omni("instrument", "-R", "leaf|stops", "--", program, profile="on", trace="on").stdout == "0 0 3 0\n"
    assert omni.rows() == [
        ("old_api", 1, 0),
        ("phase", 1, 1),
        ("pthread_create", 1, 2),
        ("start_thread", 1, 3),
        ("leaf", 1, 4),
        ("pthread_join", 1, 2),
        ("stops_and_leaves", 1, 2),
        ("leaf", 1, 2),
    ]
    details = """select key, display_value from args join slice using (arg_set_id)
                 where category = 'user' and key not like '%ns'"""
    assert sorted(omni.sql(details)[0]) == [("debug.kind", "dense"), ("debug.size", -7)]


def test_later_name(omni, build):
    source = omni.folder / "later.c"
    text = (PROGRAMS / "old_api.c").read_text().replace("omnitrace/", "rocprofiler-systems/")
    source.write_text(text.replace("omnitrace", "rocprofsys").replace("OMNITRACE", "ROCPROFSYS"))
    program = build(source, "-I", str(PROGRAMS), *omni.link_flags("rocprof-sys"))
    env = {"ROCPROFSYS_PROFILE": "on", "ROCPROFSYS_TIME_OUTPUT": "off", "ROCPROFSYS_USE_PID": "off"}
    omni.run("rocprof-sys-run", "--", program, plain=False, env=env)
    omni.out = omni.folder / "rocprof-sys-later-output"
    assert omni.calls()["phase"] == 1
    assert "ROCPROFSYS_PROFILE" in omni.json("metadata.json")["rocprofiler-systems"]["metadata"]["settings"]


def test_python_builtins(omni):
    script = PROGRAMS / "python/old_marks.py"
    options = {"profile": "on", "env": {"PYTHON_EXECUTABLE": sys.executable}}
    omni("python", "-b", "--", script, 3, status=3, **options)
    assert omni.rows() == [("run", 1, 0), ("fib", 1, 1), ("fib", 2, 2), ("fib", 2, 3)]
    omni("python", "--label", "args", "file", "line", "-E", "^run$", "--", script, 0, **options)
    assert omni.rows() == [(f"[fib(n={n})][old_marks.py:4]", 1, depth) for n, depth in ((2, 0), (1, 1), (0, 1))]


@pytest.mark.parametrize("package", ["omnitrace", "rocprofsys"])
def test_python_without_a_launcher(omni, package):
    (omni.folder / "job.py").write_text(f"""
import threading, {package}
from {package}.user import region
def leaf(): pass
@{package}.profile()
def step():
    thread = threading.Thread(target=leaf)
    thread.start(), thread.join()
for turn in range(3):
    with region("turn"):
        if turn == 2:
            {package}.user.stop_trace()
        step()
""")
    omni.run(
        sys.executable, "job.py", profile="on", collapse_threads="on", plain=False, use_pid="off", time_output="off"
    )
    (omni.out,) = omni.folder.glob("*-job.py-output")
    assert omni.rows()[:2] == [("turn", 3, 0), ("step", 2, 1)]
    assert omni.calls()["leaf"] == 2


@pytest.mark.alone
def test_causal(omni, build):
    command = ["--", build("causes.c", "-fopenmp"), "hot_function"]
    result = omni("causal", "-m", "func", "-n", "2", "-e", "-s", "30", "0", "-F", "hot_function", *command)
    assert re.search(r"experiment #1\b.*causal/experiments.json.*causal/experiments.coz", result.stderr, re.S)
    records = omni.json("causal/experiments.json")["omnitrace"]["causal"]["records"]
    tried = [experiment for record in records for experiment in record["experiments"]]
    assert [experiment["virtual_speedup"] for experiment in tried] == [0, 30, 0, 30]
    assert {experiment["selection"]["info"]["dfunc"] for experiment in tried} == {"hot_function"}
    assert (omni.out / "causal/experiments.coz").read_text().count("\tselected=hot_function\t") == 4
    check = ["-w", "out", "-v", "hot_function", "causes", "30"]
    assert "[hot_function][causes][ 30] speedup:" in omni("causal-plot", *check, "24", "20").stdout
    assert_refused(omni("causal-plot", *check, "90", "5", status=None), 1, "not 90%")
    omni("causal", "-r", "-e", "-s", "0", *command)
    assert len(omni.json("causal/experiments.json")["omnitrace"]["causal"]["records"]) == 1


@pytest.mark.slow
@pytest.mark.alone
def test_causal_series(omni, build):
    command = ["--", build("causes.c", "-fopenmp"), "thread_imbalance"]
    omni("causal", "-m", "func", "-n", "5", "-e", "-s", "0", "10", "20", "30", *command)
    records = omni.json("causal/experiments.json")["omnitrace"]["causal"]["records"]
    assert [record["experiments"][0]["virtual_speedup"] for record in records] == [0, 10, 20, 30] * 5
    omni("causal-plot", "-w", "out", "-v", "compute", "causes", "30", "30", "10")


def test_versions_and_bad_flags(omni):
    for tool in ("run", "sample", "instrument", "causal", "causal-plot", "avail", "python"):
        for product in ("omnitrace", "rocprof-sys"):
            assert "this is kymo" in omni.run(f"{product}-{tool}", "--version").stdout
        assert "sage:" in omni(tool, "--help").stdout
    for flags, word in (
        (["--trase"], "--trace"),
        (["-f", "fast"], "fast"),
        (["-I", "mpi"], "mpip"),
        (["-F", "-P"], "exclude"),
        (["-l", "absent"], "absent"),
        (["--perfetto-backend=file"], "inprocess"),
    ):
        assert_refused(omni("run", *flags, "--", "true", status=None), 2, word)
