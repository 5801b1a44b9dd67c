"""Attaching does no harm: with each option that its help lists, in any system call, and under seccomp."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import PROGRAMS, assert_refused, wait_until
from test_python_sharing import ask, attached, started

TIMER_CREATE, PERSONALITY = 222, 135


def traced(run):
    own = [row for row in run.functions() if row["module"] == "all_rounder" and row.get("source") != "openmp"]
    return {row["name"] for row in own if row["calls"]}


def sources(run):
    return {row.get("source") for row in run.functions() if row["calls"]}


def files(run):
    return {Path(row["path"]).name for row in run.view("files")} & {"first", "second"}


def sampled_by(trigger):
    return lambda run: run.health()["samples"] and run.health()["sampling_trigger"] == trigger


def has_rounds(run):
    return "one_round" in traced(run)


# Options, and what shows that they have worked. Each is tried on the process that the earlier ones were.
CASES = [
    (
        "--sampling-freq 0 --process-sampling-freq 0 --io=false --instrument",
        lambda run: has_rounds(run) and not (run.health()["samples"] or files(run)),
    ),
    (
        "--sampling-signal 27 --sampling-trigger timer --clock monotonic",
        lambda run: sampled_by("timer")(run) and run.health()["clock"] == "monotonic",
    ),
    (
        "--sampling-signal 40 --stack-depth 2 --blocked-time=false",
        lambda run: run.health()["samples"] and "cannot be changed" in run.health()["notes"] and not run.view("waits"),
    ),
    (
        "--path-restrict first|second --path-exclude second --heap",
        lambda run: files(run) == {"first"} and run.view("heap"),
    ),
    (
        "--locks all --openmp --children",
        lambda run: {"pthread", "openmp"} <= sources(run) and run.health()["processes"] > 1,
    ),
    (
        "--children=false --openmp=false --mpi=false --shmem=false --ucx off --kokkos=false --gpu=false --torch=false",
        lambda run: files(run) and "openmp" not in sources(run) and run.health()["processes"] == 1,
    ),
    (
        "--profiler-api --roctx-pause --gpu-hsa --gpu-counters SQ_WAVES --gpu-devices all --sysfs . --python",
        lambda run: files(run),
    ),
    (
        "--metrics all --function-restrict ^compute$ --overhead off",
        lambda run: traced(run) == {"compute"} and run.view("metrics"),
    ),
    (
        "--instrument --function-exclude ^compute$ --min-instructions 5 --min-size 10",
        lambda run: has_rounds(run) and not {"compute", "tiny"} & traced(run),
    ),
    (
        "--called-by ^compute$ --caller-include ^read_from$ --function-include ^read_from$",
        lambda run: traced(run) == {"compute", "tiny", "read_from", "one_round", "start_child"},
    ),
    (
        "--instrument --module-include ^libc --module-exclude all_rounder",
        lambda run: "malloc" in run.functions().calls() and not traced(run),
    ),
    (
        "--module-restrict all_rounder --loops --debug-folders . --debuginfod",
        lambda run: any(name.startswith("loop") for name in run.functions().calls()),
    ),
    ("--coverage block --cache-folder none --buffer-size 256K", lambda run: run.view("coverage")),
    (
        "--instrument --summary-only --start-stopped --config-file settings",
        lambda run: has_rounds(run) and not files(run),
    ),
    ("--instrument --keep-last 100 --keep-last-size 10M --max-size 100M", has_rounds),
    ("--instrument --detail-budget 0 --read-budget off --hang-after off", has_rounds),
]
PERF_CASES = [
    ("--sampling-trigger perf --sampling-freq 5000", sampled_by("perf")),
    (
        "--sampling-event task-clock --sampling-period 500000 --counters page-faults -R ^compute$",
        lambda run: run.health()["samples"] and run.view("metrics"),
    ),
]
TIMED = (
    "--delay 0.02 --duration 0.05 --repeat 2 --quiet --output timed "
    "--export perfetto,sdlprof --export-budget 1M --gpu-links flows"
)
LOG = "--sdlprof-log-type pretty_print --sdlprof-dir . --sdlprof-hostname node --sdlprof-reset-pid-per-op=false"
NAMED_LOG = "--sdlprof-log-file-name named.log"
PYTHON = "--python --python-c-calls --python-arguments --python-lines --python-frames=false"


def options_in(text):
    return set(re.findall(r"(?:^|\s)(--[a-z-]+)", text))


def test_the_cases_cover_the_help(kymo):
    listed = set(re.findall(r"(?m)^  (?:-\w+, )?(--[a-z-]+)", kymo("attach", "--help-all").stdout))
    tried = " ".join([*(flags for flags, _ in CASES + PERF_CASES), TIMED, LOG, NAMED_LOG, PYTHON, "--dry-run"])
    assert listed == options_in(tried)
    for option in options_in(kymo("run", "--help-all").stdout) - options_in(kymo("attach", "--help-all").stdout):
        assert_refused(kymo("attach", "2147483647", f"{option}=1"), 2, option, "already running")


@pytest.fixture
def target(kymo, build, monkeypatch):
    for name, text in [("first", "1"), ("second", "2"), ("settings", "io = false\n")]:
        (kymo.folder / name).write_text(text)
    monkeypatch.chdir(kymo.folder)
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")
    monkeypatch.setenv("DEBUGINFOD_URLS", kymo.folder.as_uri())
    with started(build("all_rounder.c", "-fopenmp")) as process:
        yield process


def is_untouched(pid):
    return "libkymo" not in Path(f"/proc/{pid}/maps").read_text()


def sleeps_so_far(pid):
    return int(re.search(r"\nvoluntary_ctxt_switches:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def try_cases(kymo, target, cases):
    for flags, has_worked in cases:
        with attached(kymo, target, *flags.split(), until=None) as run:
            # Some 30 rounds, whatever the load.
            enough = sleeps_so_far(target.pid) + 100
            wait_until(lambda enough=enough: target.poll() is not None or sleeps_so_far(target.pid) > enough)
        assert target.poll() is None, flags
        assert has_worked(run), flags
        assert run.health()["lost_events"] == 0, flags


def test_options_for_recording(kymo, target):
    try_cases(kymo, target, CASES)


def test_options_for_perf_events(kymo, target):
    if kymo.record("true", flags=["--sampling-trigger", "perf"]).health()["sampling_trigger"] != "perf":
        pytest.skip("perf events are denied")
    try_cases(kymo, target, PERF_CASES + CASES[-1:])


def test_options_for_windows_and_files(kymo, target):
    assert "one_round" in kymo("attach", target.pid, "--dry-run").stdout
    assert is_untouched(target.pid)
    result = kymo("attach", target.pid, *TIMED.split(), *LOG.split())
    assert (result.returncode, result.stderr) == (0, "")
    assert (kymo.folder / "timed/trace.pftrace").exists()
    assert len(list(kymo.folder.glob("*node*"))) == 1
    with attached(kymo, target, "--export", "sdlprof", *NAMED_LOG.split(), until=None) as run:
        wait_until(lambda: run.capture.stat().st_size > 100 and files(run))
    assert "first" in (kymo.folder / "named.log").read_text()


def test_options_for_python(kymo):
    command = [sys.executable, PROGRAMS / "python/service.py"]
    with started(*command) as service, attached(kymo, service, *PYTHON.split()) as run:
        ask(service, "work")
    number, line = (f"extract_arg(arg_set_id, 'debug.{key}')" for key in ("number", "line"))
    assert run.sql(f"select sum({number}), min({line}) > 0 from traced where name = 'on_main'") == [[(45, 1)]]
    assert run.functions().calls()["SimpleQueue.put"] == 2


@pytest.mark.parametrize("call", ["nanosleep", "epoll_pwait", "recv"])
def test_no_system_call_is_interrupted(kymo, build, call):
    with subprocess.Popen([build("sleepers.c"), call], stdout=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        # The later ones find timers running, which the work of attaching makes fire.
        for flags in (["-f", "1000"], ["--instrument", "-MI", "^libc"], []):
            assert kymo("attach", process.pid, "--duration", "0.01", "--export", "none", *flags).returncode == 0
        process.terminate()
        assert (process.stdout.read(), process.wait()) == ("", -signal.SIGTERM)


def test_a_quick_trigger_interrupts_no_system_call(kymo, build):
    if kymo.record("true", flags=["--sampling-trigger", "perf"]).health()["sampling_trigger"] != "perf":
        pytest.skip("perf events are denied")
    with subprocess.Popen([build("sleepers.c"), "nanosleep"], stdout=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        for flags in (
            "-f 10000",
            "--sampling-event page-faults --sampling-period 1",
            "--sampling-event task-clock --sampling-period 10000",
        ):
            assert kymo("attach", process.pid, "--duration", "0.01", "--export", "none", *flags.split()).returncode == 0
        process.terminate()
        assert (process.stdout.read(), process.wait()) == ("", -signal.SIGTERM)


def test_a_sandboxed_process_is_refused_untouched(kymo, build):
    with started(build("forbid.c"), str(TIMER_CREATE), sys.executable, PROGRAMS / "python/service.py") as service:
        assert_refused(kymo("attach", service.pid), 1, "seccomp", "kymo run")
        # As many filters, but others.
        assert_refused(kymo("attach", service.pid, wrapper=[build("forbid.c"), PERSONALITY]), 1, "seccomp")
        assert is_untouched(service.pid)


def test_the_filters_of_a_container_are_no_obstacle(kymo, build):
    script = """mkfifo input output
        "$0" <input >output &
        exec 3>input 4<output
        read pid <&4
        "$@" $pid && exec 3>&- && cat <&4"""
    container = [build("forbid.c"), PERSONALITY, "sh", "-c", script, build("server.c")]
    result = kymo("attach", "--duration", "0.01", wrapper=container)
    assert (result.returncode, result.stdout) == (0, "wrong 0, interrupted 0\n"), result.stderr
