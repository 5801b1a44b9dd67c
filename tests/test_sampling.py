import os
import shutil
from pathlib import Path

import pytest
from harness import MS, PROGRAMS, ROOT, Kymo, execute, need

PERF_EVENT_OPEN, PROCESS_VM_READV = 298, 310
NOBODY = 65534


def marked_line(source, mark):
    lines = (PROGRAMS / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if f"// line: {mark}" in line)


def assert_known_shares(run):
    rows = run.functions()
    whole = rows.named("main")["total_ns"]
    for name, share in (("sixty", 60), ("thirty", 30), ("ten", 10)):
        assert 100 * rows.named(name)["total_ns"] / whole == pytest.approx(share, abs=5)
    assert whole == pytest.approx(1000 * MS, rel=0.1)
    assert rows.named("napper")["blocked_ns"] >= 490 * MS
    assert rows.named("sixty")["blocked_ns"] < 50 * MS


@pytest.mark.parametrize(
    "compiler, flags", [("gcc", ("-gdwarf-4",)), ("gcc", ("-gdwarf-5", "-no-pie", "-gz")), ("clang", ("-gdwarf-5",))]
)
def test_shares_lines_and_inlined_frames(kymo, build, compiler, flags):
    run = kymo.record(build("shares.c", *flags, compiler=compiler))
    assert_known_shares(run)
    assert any(path[-3:] == ("main", "thirty", "inlined_part") for path in run.paths())
    hottest = [(Path(row["file"]).name, row["line"], row["function"]) for row in run.view("lines") if row["self_ns"]]
    assert hottest[:2] == [
        ("shares.c", marked_line("shares.c", "sixty"), "sixty"),
        ("shares.c", marked_line("shares.c", "inlined"), "inlined_part"),
    ]
    assert "sixty" in run.result.stderr
    assert "nanosleep" in run.result.stderr


def test_shares_above_the_tick_rate(kymo, build):
    assert_known_shares(kymo.record(build("shares.c"), flags=["-f", "2000"]))


def test_high_rate_or_a_reason(kymo, build):
    run = kymo.record(build("shares.c"), flags=["-f", "10000"])
    rows, health = run.functions(), run.health()
    # Where a signal takes most of a period to deliver, periods end in the kernel, at any function's expense.
    kernel_ns = sum(row["self_ns"] for row in rows if row["name"] == "[kernel]")
    user_ns = rows.named("main")["total_ns"]
    assert user_ns + kernel_ns == pytest.approx(1000 * MS, rel=0.1)
    for name, known_ms in (("sixty", 600), ("thirty", 300), ("ten", 100)):
        assert (known_ms - 50) * MS - kernel_ns <= rows.named(name)["total_ns"] <= (known_ms + 50) * MS
    if health["sampling_trigger"] == "perf":
        assert health["samples"] > 9 * user_ns / MS
    else:
        assert "perf_event_open" in health["notes"]


def test_with_perf_denied(kymo, build):
    run = kymo.record(build("shares.c"), flags=["-f", "5000"], wrapper=[build("forbid.c"), PERF_EVENT_OPEN])
    assert_known_shares(run)
    assert run.health()["sampling_trigger"] == "timer"
    assert "perf_event_open failed" in run.result.stderr


def test_with_memory_reading_denied(kymo, build):
    run = kymo.record(build("shares.c"), wrapper=[build("forbid.c"), PROCESS_VM_READV])
    assert_known_shares(run)
    assert "waits on locks" in run.result.stderr


def test_as_ordinary_user(build, build_folder, shared_folder):
    home = shared_folder / "ordinary"
    for part in ("bin", "lib"):
        shutil.copytree(build_folder / part, home / part)
    home.chmod(0o777)
    wrapper = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"] if os.geteuid() == 0 else []
    kymo = Kymo(home / "bin" / "kymo", home)
    assert_known_shares(kymo.record(build("shares.c"), wrapper=wrapper))
    assert kymo.trace(build("calls.c"), wrapper=wrapper).functions().calls()["tiny"] == 1000
    assert kymo.record(build("waiters.c"), wrapper=wrapper).functions().named("take_lock")["blocked_ns"] > 300 * MS


@pytest.mark.parametrize("depth", [200, 1500])
def test_deep_stacks_reach_main_and_recursion_counts_once(kymo, build, depth):
    run = kymo.record(build("stacks.c"), "deep", depth)
    rows, samples = run.functions(), run.health()["samples"]
    assert rows.named("main")["samples"] >= 0.99 * samples - 1
    assert rows.named("descend")["samples"] <= samples
    assert max(path.count("descend") for path in run.paths()) == depth + 1


def test_stacks_beyond_the_limit_are_counted(kymo, build):
    run = kymo.record(build("stacks.c"), "deep", 200, flags=["--stack-depth", "50"])
    health = run.health()
    assert health["truncated_stacks"] >= 0.9 * health["samples"]
    assert "cut short" in run.result.stderr


def test_through_a_signal_frame(kymo, build):
    paths = [path for path in kymo.record(build("stacks.c"), "signal").paths() if path[-1] == "in_handler"]
    assert paths
    assert all("main" in path for path in paths)


def test_through_the_vdso(kymo, build):
    run = kymo.record(build("stacks.c"), "vdso")
    assert "[vdso]" in run.functions().names("module")
    assert run.health()["truncated_stacks"] == 0


def test_jit_code_is_named(kymo, build):
    run = kymo.record(build("stacks.c"), "jit")
    Path(run.result.stdout.strip()).unlink()
    assert any(path[-2:] == ("run_generated", "generated code") for path in run.paths())


def test_stripped_function_is_one_row(kymo, build):
    program = build("shares.c")
    symbols = {line.split()[-1]: line.split()[0] for line in execute(["nm", program]).stdout.splitlines()}
    execute(["strip", "-o", kymo.folder / "bare", program])
    rows = kymo.record(kymo.folder / "bare").functions()
    assert rows.named(f"bare+{int(symbols['sixty'], 16):#x}")["self_ns"] == pytest.approx(600 * MS, rel=0.15)


@pytest.mark.parametrize("way", ["debuglink", "build id", "debuginfod", "debuginfod unasked"])
def test_separate_debug_file(kymo, build, way):
    program, bare, flags, env = build("stacks.c", "-Wl,--build-id"), kymo.folder / "bare", [], {}
    build_id = execute(["readelf", "-n", program]).stdout.split("Build ID: ")[1].split()[0]
    debug = {
        "debuglink": kymo.folder / "bare.debug",
        "build id": kymo.folder / "debug" / ".build-id" / build_id[:2] / f"{build_id[2:]}.debug",
    }.get(way, kymo.folder / "server" / "buildid" / build_id / "debuginfo")
    debug.parent.mkdir(parents=True, exist_ok=True)
    execute(["objcopy", "--only-keep-debug", program, debug])
    execute(["objcopy", "--strip-all", *[f"--add-gnu-debuglink={debug}"] * (way == "debuglink"), program, bare])
    if way == "build id":
        flags = ["--debug-folders", kymo.folder / "debug"]
    elif way.startswith("debuginfod"):
        need("/usr/lib/x86_64-linux-gnu/libdebuginfod.so.1")
        env = {"DEBUGINFOD_URLS": f"file://{kymo.folder}/server", "DEBUGINFOD_CACHE_PATH": f"{kymo.folder}/fetched"}
        flags = ["--debuginfod"] * (way == "debuginfod")
    lines = kymo.record(bare, "signal", flags=flags, env=env).view("lines")
    named = lines[0]["function"] == "in_handler" and lines[0]["file"].endswith("stacks.c")
    assert named == (way != "debuginfod unasked")


@pytest.mark.alone
@pytest.mark.parametrize("lengths_us", [(2000, 6000), (2900, 1700)])
def test_short_waits_get_their_share(kymo, build, lengths_us):
    run = kymo.record(build("rhythm.c"), *lengths_us)
    for name, slept_us in zip(("first", "second"), run.result.stdout.split(), strict=True):
        assert run.functions().named(name)["blocked_ns"] == pytest.approx(1000 * int(slept_us), rel=0.3)


@pytest.mark.parametrize("flags", [("-O2",), ("-O0",)])
def test_waits_of_every_kind(kymo, build, flags):
    run = kymo.record(build("waiters.c", *flags))
    rows, threads = run.functions(), run.view("threads")
    assert rows.named("take_lock")["blocked_ns"] >= 330 * MS
    assert rows.named("short_naps")["blocked_ns"] >= 180 * MS
    assert rows.named("worker")["blocked_ns"] >= 510 * MS
    assert all(thread["blocked_ns"] <= thread["total_ns"] for thread in threads)
    assert [thread["parked"] for thread in threads if thread["name"] == "pool"] == [True] * 4
    assert rows.named("parked")["blocked_ns"] >= 4 * 600 * MS
    assert all(row["parked_ns"] < row["blocked_ns"] or not row["blocked_ns"] for row in rows[:3])
    assert run.view("waits")[0]["caller"] != "parked"


def test_fortran(kymo, build):
    program = build("solver.f90", "-fno-inline", ROOT / "include" / "kymo" / "kymo.f90")
    run = kymo.record(program)
    assert run.result.stdout == execute([program]).stdout
    rows = run.functions()
    assert rows.named("time step")["calls"] == 4
    assert rows.named("physics::relax")["samples"] >= 0.8 * run.health()["samples"]
    assert run.view("counters").named("step")["max"] == 4
    assert kymo.trace(program).functions().calls()["physics::relax"] == 4


@pytest.mark.parametrize("name", ["sqlite3", "python3", "c++"])
def test_real_programs_have_whole_stacks(kymo, build, name):
    need("sqlite3", "/usr/bin/python3")
    command = {
        "sqlite3": ["sqlite3", ":memory:", f".read {PROGRAMS / 'workload.sql'}"],
        "python3": ["/usr/bin/python3", "-c", "import json\nfor i in range(300000): json.loads(json.dumps([i, 'a']))"],
        "c++": [build("shapes.cpp"), "fill"],
    }[name]
    run = kymo.record(*command, flags=["-f", "1000"])
    health = run.health()
    assert health["samples"] > 30
    assert health["truncated_stacks"] < 0.01 * health["samples"]
    assert {"sqlite3": "sqlite3_step", "python3": "JSONDecoder.decode", "c++": "shapes::fill()"}[
        name
    ] in run.functions().names()
