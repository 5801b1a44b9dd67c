"""How processes end, and the finding `crash`."""

import signal
import sys

import pytest
from harness import execute, line_of, need
from mpi import FAMILIES, Mpi
from timeline import MS, Timeline, clock
from timeline.catalog import Word


@pytest.fixture
def crashes(build):
    return build("crashes.c", "-pthread")


def crash_of(run):
    first = run.view("findings")[0]
    assert first["kind"] == "crash"
    return first


@pytest.mark.parametrize(
    ("how", "ended", "function", "words"),
    [
        ("null", "SIGSEGV", "store_cell", "SIGSEGV at the address 0, a null pointer,"),
        ("overflow", "SIGSEGV", "descend", "a stack overflow"),
        ("divide", "SIGFPE", "share_out", "died of SIGFPE"),
        ("abort", "SIGABRT", "give_up", "from abort, from give_up"),
        ("threads", "SIGSEGV", "store_cell", "on its thread"),
        ("once", "SIGSEGV", "store_cell", "died of SIGSEGV"),
        ("aborts", "SIGABRT", "store_cell", "died of SIGSEGV"),
        ("raises", "SIGSEGV", "store_cell", "a null pointer"),
        ("exits", "exit 70", "store_cell", "died of SIGSEGV"),
    ],
)
def test_a_crash_is_the_first_finding_and_is_as_it_was(kymo, crashes, how, ended, function, words):
    alone, run = execute([crashes, how], cwd=kymo.folder), kymo.record(crashes, how, status=None)
    assert (run.result.returncode, run.result.stdout) == (alone.returncode, alone.stdout)
    assert [row["ended"] for row in run.view("processes")] == [ended]
    crash = crash_of(run)
    assert (crash["function"], words in crash["message"]) == (function, True), crash["message"]
    assert " 1. crash: " in run.result.stderr
    if function == "store_cell":
        assert crash["line"] == line_of("crashes.c", "the faulting line")


@pytest.mark.parametrize("flags", [["-f", "0"], ["--summary-only"], ["--start-stopped"]], ids=" ".join)
def test_in_other_modes(kymo, crashes, flags):
    assert crash_of(kymo.record(crashes, "null", flags=flags, status=-signal.SIGSEGV))["function"] == "store_cell"


def test_faults_that_the_program_survives_are_no_crash(kymo, crashes):
    run = kymo.record(crashes, "recovers", status=1)
    assert "crash" not in run.view("findings").names("kind")


def test_the_program_sees_only_its_own_actions(kymo, crashes):
    assert kymo.record(crashes, "actions").result.stdout == execute([crashes, "actions"]).stdout


def test_the_fault_reaches_the_kernel_as_it_first_came(kymo, crashes):
    """What a core file is made from: the signal's details, and the registers."""
    need("strace")
    watch = ["strace", "-f", "-i", "-e", "trace=none", "-e", "signal=SIGSEGV,SIGABRT"]
    for how in ("null", "abort"):
        lines = kymo("run", "-q", "--", crashes, how, wrapper=watch).stderr.splitlines()
        first, last = [line[line.rindex("[") :] for line in lines if "--- SIG" in line][:2]
        assert first == last


def test_children_and_their_endings(kymo, crashes):
    run = kymo.record(crashes, "children")
    assert sorted(row["ended"] for row in run.view("processes")) == ["SIGKILL", "SIGTERM", "exit 0", "exit 3"]
    assert "crash" not in run.view("findings").names("kind")


@pytest.mark.parametrize("options", [[], ["-X", "faulthandler"]], ids=["plain", "faulthandler"])
def test_python_frames(kymo, tmp_path, options):
    script = tmp_path / "peek.py"
    script.write_text("import ctypes\ndef read_header():\n    ctypes.string_at(8)\nread_header()\n")
    run = kymo.record(sys.executable, *options, script, status=-signal.SIGSEGV)
    crash = crash_of(run)
    assert (crash["function"], crash["line"]) == ("read_header", 3)
    assert ("Fatal Python error" in run.result.stderr) == bool(options)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("inside", [False, True], ids=["kymo mpirun", "mpirun kymo"])
def test_a_rank(kymo, build, family, inside):
    mpi, program = Mpi(family, kymo, build), build("crashed_rank.c", compiler=f"mpicc.{family}")
    run = mpi.record_inside(program) if inside else mpi.record(program, status=None)
    crash = crash_of(run)
    assert (crash["subject"], crash["function"]) == ("rank 1", "store_cell")
    assert "SIGSEGV" in crash["message"]
    assert "sleeping" not in run.view("findings").names("kind")


def test_a_kill_for_lack_of_memory(kymo, tmp_path):
    """The kernel is stood in for: the program raises the count in a file that covers /proc/vmstat, and kills itself."""
    need("unshare")
    counts, script = tmp_path / "vmstat", tmp_path / "hoard.py"
    counts.write_text("pgfault 9\noom_kill 4\n")
    script.write_text(
        "import os, sys, time\n"
        "def hoard():\n"
        "    return b'x' * (4 << 20)\n"
        "kept = [(hoard(), time.sleep(0.02)) for _ in range(60)]\n"
        f"open({str(counts)!r}, 'w').write(f'pgfault 9\\noom_kill {{sys.argv[1]}}\\n')\n"
        "os.kill(os.getpid(), 9)\n"
    )
    cover = ["unshare", "-rm", "sh", "-c", f'mount --bind {counts} /proc/vmstat && exec "$@"', "sh"]
    unrelated = kymo.record(sys.executable, script, 4, status=-signal.SIGKILL, wrapper=cover)
    assert [row["ended"] for row in unrelated.view("processes")] == ["SIGKILL"]
    run = kymo.record(sys.executable, script, 5, flags=["--heap"], status=-signal.SIGKILL, wrapper=cover)
    assert [row["ended"] for row in run.view("processes")] == ["out of memory"]
    assert "ran out of memory" in crash_of(run)["message"]
    assert crash_of(run)["function"] == "hoard"


def job(*endings):
    """Each rank ends at a time in ms, by a signal or with a status."""
    timeline = Timeline()
    for rank, (end_ms, ending) in zip(timeline.ranks(len(endings)), endings):
        rank.work(end_ms * MS, "solve")
        is_signal = isinstance(ending, signal.Signals)
        rank.process.fields.update(ending=Word("ENDING_SIGNALED" if is_signal else "ENDING_EXITED"), status=ending)
        if ending == signal.SIGSEGV:
            fault = {"ns": clock((end_ms - 30) * MS), "stack": rank.stack("store"), "signal": ending, "is_fatal": 1}
            rank.catalog.add("fault", track=rank.process.id, **fault)
    return timeline


TERM, KILL, SEGV = signal.SIGTERM, signal.SIGKILL, signal.SIGSEGV


@pytest.mark.parametrize(
    ("endings", "words"),
    [
        ([(90, TERM), (100, SEGV), (110, SEGV)], ["Rank 1 died of SIGSEGV", "1 more crashed", "ended 1 other rank."]),
        ([(90, TERM), (90, TERM), (50, 3)], ["Rank 2 exited with the status 3", "ended 2 other ranks."]),
        ([(50, KILL), (90, TERM), (99, KILL)], ["Rank 0 died of SIGKILL"]),
    ],
    ids=["while it dumps core", "exit", "killed alone"],
)
def test_the_first_to_die(generate, endings, words):
    message = crash_of(generate(job(*endings)))["message"]
    assert [word for word in words if word not in message] == [], message


@pytest.mark.parametrize(
    "endings",
    [[(50, TERM), (51, TERM), (99, KILL)], [(50, KILL), (51, KILL)], [(50, 1), (51, 1)]],
    ids=["cancelled", "killed", "all fail alike"],
)
def test_no_crash(generate, endings):
    assert "crash" not in generate(job(*endings)).view("findings").names("kind")
