import re

import pytest
from harness import MS, assert_refused, execute, need

KNOWN_CALLS = {"main": 1, "many_tiny": 1, "tiny": 1000, "fibonacci": 1973, "slow": 2, "leaves_by_longjmp": 1}


def own_calls(run):
    """Without the functions that the C runtime adds."""
    added = re.compile(r"^_|tm_clones|frame_dummy")
    return {name: calls for name, calls in run.functions().calls().items() if not added.search(name)}


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(
    "flags",
    [
        ("-O0",),
        ("-O1",),
        ("-Os", "-no-pie", "-fno-pie"),
        ("-O3", "-fcf-protection", "-fno-plt"),
        ("-fno-asynchronous-unwind-tables",),
    ],
)
def test_counts(kymo, build, compiler, flags):
    run = kymo.trace(build("calls.c", *flags, compiler=compiler))
    assert run.result.stdout == "610\n"
    assert KNOWN_CALLS.items() <= own_calls(run).items()
    assert run.functions().named("jumps_to_slow")["total_ns"] >= 30 * MS
    assert "have no probes" not in run.result.stderr


@pytest.mark.parametrize("clock", ["tsc", "monotonic"])
def test_times(kymo, build, clock):
    run = kymo.trace(build("calls.c"), flags=["--clock", clock])
    rows, paths = run.functions(), run.paths()
    for caller in ("jumps_to_slow", "jumps_by_pointer"):
        assert rows.named(caller)["total_ns"] >= 30 * MS
        assert paths[("_start", "main", caller, "slow")]["calls"] == 1
    assert rows.named("leaves_by_longjmp")["blocked_ns"] == 0
    assert rows.named("main")["self_ns"] >= 200 * MS
    assert rows.named("fibonacci")["total_ns"] == rows.named("fibonacci")["max_ns"]
    assert rows.named("tiny")["file"].endswith("calls.c")


def test_exceptions_close_their_frames(kymo, build):
    run = kymo.trace(build("shapes.cpp"))
    assert run.result.stdout == "120\n"
    rows = run.functions()
    assert rows.named("shapes::circle::area(int)")["calls"] == rows.named("shapes::measure(int)")["calls"] == 10
    assert rows.named("main")["self_ns"] >= 100 * MS


def test_stripped(kymo, build):
    calls = kymo.trace(build("calls.c", "-s")).functions().calls()
    assert {1000, 1973} <= {count for name, count in calls.items() if name.startswith("calls+0x")}


@pytest.mark.parametrize(
    "flags, expected",
    [
        (["-R", "tiny"], {"tiny", "many_tiny"}),
        (["-R", "tiny", "-E", "^many"], {"tiny"}),
        (["-R", "^slow$", "-R", "^main$", "-I", "fib"], {"slow", "main", "fibonacci"}),
        (["--min-size", "100k", "-I", "^slow$"], {"slow"}),
        (["--min-instructions", "10000", "--caller-include", "^tiny$"], {"many_tiny"}),
        (["--called-by", "^many_tiny$"], {"many_tiny", "tiny"}),
        (["-MR", r"calls\.c$", "-R", "^main$|^_start$"], {"main"}),
        (["-ME", r"calls\.c"], set()),
    ],
)
def test_selection(kymo, build, flags, expected):
    assert set(own_calls(kymo.trace(build("calls.c"), flags=flags))) == expected


def test_selection_by_demangled_name(kymo, build):
    calls = kymo.trace(build("shapes.cpp"), flags=["-R", "^shapes::circle::area$"]).functions().calls()
    assert calls == {"shapes::circle::area(int)": 10, "guarded": 10}


def test_selection_that_matches_nothing(kymo, build):
    run = kymo.trace(build("calls.c"), flags=["-q", "-R", "absent"])
    assert run.result.stdout == "610\n"
    assert "no function matches" in run.result.stderr
    assert_refused(kymo("run", "--instrument", "-MR", "absent", "--dry-run", "--", "true"), 1, "no function matches")


def test_dry_run(kymo, build):
    result = kymo("run", "--dry-run", "-E", "^tiny$", "-MI", "^libc.so", "--", build("calls.c"))
    assert re.search(r"calls +probed +fibonacci\n", result.stdout)
    assert re.search(r"skipped: excluded by -E +tiny\n", result.stdout)
    assert re.search(r"libc.so.6 +probed +qsort\n", result.stdout)
    assert "610" not in result.stdout.splitlines()
    assert not (kymo.folder / "kymo-output").exists()


@pytest.mark.parametrize("flags, has_main", [(["-MI", "libterms"], True), (["-MR", r"^library\.c$"], False)])
@pytest.mark.parametrize("loaded_later", [False, True])
def test_shared_library(kymo, build, flags, has_main, loaded_later):
    library = build("library.c", "-shared", "-fPIC", name="libterms.so")
    linked = ("-Wl,--no-as-needed", str(library))
    command = [build("uses_library.c"), library] if loaded_later else [build("uses_library.c", *linked)]
    run = kymo.trace(*command, flags=["-ME", "^ld-", *flags])
    assert run.result.stdout == execute(command).stdout
    calls = run.functions().calls()
    assert (calls["library_sum"], calls["library_term"]) == ((2, 102) if loaded_later else (1, 101))
    assert ("main" in calls) == has_main
    assert "library_sum" not in kymo.trace(*command).functions().calls()


def test_hooked_and_probed_counts_once(kymo, build):
    rows = kymo.trace(build("calls.c"), flags=["-MI", r"^libc\.so", "-R", "nanosleep$"]).functions()
    assert rows.named("clock_nanosleep")["calls"] == 3
    assert rows.named("clock_nanosleep")["blocked_ns"] <= 1.01 * rows.named("clock_nanosleep")["total_ns"]


def test_cached_plan_gives_the_same_and_damage_is_ignored(kymo, build):
    def printf_calls(pattern):
        return kymo.trace(build("calls.c"), flags=["-MR", r"^libc\.so", "-R", pattern]).functions().calls()

    assert printf_calls("^printf$") == printf_calls("^printf$") == {"printf": 1}
    (plan,) = (kymo.folder / "cache").iterdir()
    plan.write_bytes(plan.read_bytes()[:-100] + b"x" * 100)
    assert printf_calls("^printf$") == {"printf": 1}
    assert printf_calls("^nanosleep$") == {"nanosleep": 3}


def test_cap_demotes_the_hot_and_keeps_the_rest(kymo, build):
    run = kymo.record(build("calls.c"), 100_000_000, flags=["--instrument"])
    rows, health = run.functions(), run.health()
    tiny, caller = rows.named("tiny"), rows.named("many_tiny")
    assert tiny["partial"]
    assert tiny["calls"] < 10_000_000
    assert tiny["total_ns"] > 0.5 * tiny["cpu_ns"] > 0
    assert caller["self_ns"] <= caller["total_ns"] - 0.5 * tiny["total_ns"]
    assert not rows.named("slow")["partial"]
    assert rows.named("slow")["calls"] == 2
    assert health["functions_demoted"] >= 1
    assert health["lost_events"] == 0
    assert "overhead cap" in run.result.stderr


def test_probe_cost_is_subtracted_in_reports_only(kymo, build):
    run = kymo.trace(build("calls.c"), 100_000)
    cost_ns = run.health()["probe_cost_ns"]
    [[(on_timeline,)]] = run.sql("select dur from slice where name = 'many_tiny' and category is null")
    subtracted = on_timeline - run.functions().named("many_tiny")["total_ns"]
    assert 0.3 * 100_000 * cost_ns < subtracted <= 1.01 * 100_001 * cost_ns


@pytest.mark.parametrize("flag, limit", [("--keep-last-size", "200k"), ("--keep-last", "100ms")])
def test_flight_recorder_keeps_the_end(kymo, build, flag, limit):
    run = kymo.trace(build("calls.c"), 5_000_000, flags=[flag, limit])
    calls = run.functions().calls()
    assert calls["fibonacci"] == 1973
    assert calls.get("tiny", 0) < 1_000_000
    assert run.capture.stat().st_size <= 200_000
    assert "flight recorder" in run.result.stderr


def test_max_size(kymo, build):
    run = kymo.trace(build("calls.c"), 5_000_000, flags=["--max-size", "300k"])
    assert run.result.stdout == "610\n"
    assert run.capture.stat().st_size <= 300_000
    assert run.functions().calls()["tiny"] > 0
    assert "--max-size" in run.result.stderr


def test_counts_equal_callgrind(kymo, build):
    need("valgrind")
    program = build("branches.c")
    execute(
        ["valgrind", "--tool=callgrind", "--compress-strings=no", "--callgrind-out-file=out", program], cwd=kymo.folder
    )
    theirs = {}
    for name, calls in re.findall(r"^cfn=(classify|grid).*\ncalls=(\d+)", (kymo.folder / "out").read_text(), re.M):
        theirs[name] = theirs.get(name, 0) + int(calls)
    assert len(theirs) == 2
    assert theirs.items() <= own_calls(kymo.trace(program)).items()


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("level", ["-O0", "-O1", "-Os"])
def test_functions_with_hardly_any_room(kymo, build, compiler, level):
    run = kymo.trace(build("cramped.c", level, compiler=compiler))
    rows, paths = run.functions(), run.paths()
    assert own_calls(run) == {"main": 1, "outer": 5, "middle": 5, "inner": 5, "choose": 6, "nap": 6}
    assert paths[("_start", "main", "outer", "middle", "inner", "nap")]["calls"] == 5
    assert rows.named("outer")["total_ns"] >= 50 * MS
    assert rows.named("choose")["blocked_ns"] == 0
    assert paths[("_start", "main", "nap")]["calls"] == 1
