import random
import shutil

import pytest
from harness import PROGRAMS, assert_refused, execute, need
from test_instrument import KNOWN_CALLS


@pytest.mark.parametrize("flags", [(), ("-no-pie", "-O0"), ("-fuse-ld=gold",), ("-Wl,-z,noseparate-code,-z,now",)])
def test_runs_directly_with_its_defaults(kymo, build, flags):
    original, run = build("calls.c", *flags), kymo.next_run()
    before = original.read_bytes()
    program = kymo.rewrite(original, "--env", f"KYMO_OUTPUT={run.folder}", "--env", "KYMO_SAMPLING_FREQ=77")
    result = execute([program])
    assert (result.returncode, result.stdout) == (0, "610\n")
    assert "Traced calls" in result.stderr
    assert KNOWN_CALLS.items() <= run.functions().calls().items()
    assert run.health()["sampling_hz"] == 77
    assert original.read_bytes() == before
    assert kymo.record(program).health()["sampling_hz"] == 77
    assert kymo.record(program, env={"KYMO_SAMPLING_FREQ": "88"}).health()["sampling_hz"] == 88


def test_cap_applies(kymo, build):
    assert kymo.record(kymo.rewrite(build("calls.c")), 50_000_000).functions().named("tiny")["partial"]


def test_exceptions_and_tools_still_work(kymo, build):
    program = kymo.rewrite(build("shapes.cpp"))
    assert kymo.record(program).result.stdout == "120\n"
    libraries = execute(["ldd", program]).stdout
    assert "libkymo.so" in libraries
    assert "not found" not in libraries
    assert execute(["readelf", "--all", "--debug-dump=frames", program]).stderr == ""


@pytest.mark.parametrize("compiler, level", [("gcc", "-O2"), ("gcc", "-O0"), ("clang", "-O0")])
def test_gdb_breaks_steps_and_unwinds(kymo, build, compiler, level):
    need("gdb")
    program = kymo.rewrite(build("calls.c", level, compiler=compiler), "--env", "KYMO_QUIET=1")
    steps = ["break tiny", "run", *["stepi", "backtrace"] * 12, "delete", "continue"]
    output = execute(["gdb", "-batch", *(f"--eval-command={step}" for step in steps), program], cwd=kymo.folder).stdout
    assert output.count(" in main ") == 12
    assert "610\n" in output
    assert "exited normally" in output


@pytest.mark.parametrize("directly", [False, True])
@pytest.mark.parametrize("loaded_later", [False, True])
def test_shared_library(kymo, build, loaded_later, directly):
    original = build("library.c", "-shared", "-fPIC", "-Wl,-soname,libterms.so", name="libterms.so")
    library = kymo.rewrite(original, name="libterms.so")
    linked = ("-Wl,--no-as-needed", str(original))
    command = [build("uses_library.c"), library] if loaded_later else [build("uses_library.c", *linked)]
    env = {"LD_LIBRARY_PATH": str(kymo.folder)}
    if directly:
        run = kymo.next_run()
        assert execute(command, env={**env, "KYMO_OUTPUT": str(run.folder)}).returncode == 0
    else:
        run = kymo.record(*command, env=env)
    assert run.functions().calls()["library_term"] == (102 if loaded_later else 101)


def test_search_path_is_kept(kymo, build):
    library = build("library.c", "-shared", "-fPIC", "-Wl,-soname,libterms.so", name="libterms.so")
    shutil.copy(library, kymo.folder)
    program = kymo.rewrite(build("uses_library.c", "-Wl,--no-as-needed,-rpath,$ORIGIN", str(library)))
    assert kymo.record(program).result.stdout == "10000\n"


def test_refusals_leave_nothing(kymo, build):
    program, source = build("calls.c"), kymo.folder / "input"
    content = program.read_bytes()
    for given, words in (
        ((PROGRAMS / "calls.c").read_bytes(), "not an ELF"),
        (content[:18] + b"\xb7\x00" + content[20:], "another processor"),
        (content[:40], "cut short"),
        (content[: len(content) // 2], "cut short"),
        (content[:-10], "cut short"),
        (build("calls.c", "-static").read_bytes(), "statically"),
        (kymo.rewrite(program).read_bytes(), "already been rewritten"),
    ):
        source.write_bytes(given)
        assert_refused(kymo("rewrite", "-o", "output", "--", source), 1, words)
    assert_refused(kymo("rewrite", "-o", "output", "-R", "absent", "--", program), 1, "matches")
    assert_refused(kymo("rewrite", "-o", "output", "-R", "[", "--", program), 2, "[")
    assert_refused(kymo("rewrite", "-o", "output", "--env", "KYMO_DELAI=1", "--", program), 2, "delay")
    assert_refused(kymo("rewrite", "-o", program, "--", program), 2, "never modified")
    assert not list(kymo.folder.glob("output*"))


@pytest.mark.parametrize("rounds", [60, pytest.param(3000, marks=pytest.mark.slow)])
def test_corrupt_files_never_crash_it(kymo, build, rounds):
    content, chance = build("shapes.cpp").read_bytes(), random.Random(rounds)
    for _ in range(rounds):
        changed = bytearray(content)
        start, span = chance.choice([(0, 1000), (0, 20000), (len(content) - 3000, 3000), (0, len(content))])
        for _ in range(12):
            changed[start + chance.randrange(span)] = chance.choice([0, 255, chance.randrange(256)])
        (kymo.folder / "input").write_bytes(changed)
        kind = chance.choice([["--loops"], ["--coverage", "block"]])
        assert kymo("rewrite", "-o", "output", *kind, "--", "input").returncode in (0, 1)
