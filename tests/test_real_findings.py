"""The findings of Debian's own programs. Each fault is so large that a busy machine does not hide it."""

import random
import shutil

import pytest
from harness import ROOT, need

pytestmark = [pytest.mark.slow, pytest.mark.alone]


def write_numbers(path, count):
    numbers = random.Random(1)
    path.write_text("".join(f"{numbers.getrandbits(32)}\n" for _ in range(count)))


@pytest.mark.parametrize("mpi", ["openmpi"], indirect=True)
def test_lammps_with_one_of_four_ranks_overloaded(kymo, mpi):
    need("lmp")
    script = (ROOT / "examples/in.uneven").read_text()
    script = script.replace("processors 2", "processors 4").replace("${cut}", "0.11 0.22 0.89")
    (kymo.folder / "in.four").write_text(script)
    finding = mpi.record("lmp", "-in", kymo.folder / "in.four", "-log", "none", count=4).view("findings")[0]
    assert (finding["kind"], finding["subject"]) == ("late_rank", "rank 2")
    assert "PairLJCut::compute" in finding["function"]


def test_make_that_waits_for_one_file(kymo):
    need("make", "g++")
    (kymo.folder / "large.cc").write_text(
        '#include <regex>\nbool f(char *s) { return regex_match(s, std::regex("a")); }'
    )
    (kymo.folder / "small.cc").write_text("#include <map>\nstd::map<int, int> m;\nint f(int i) { return m[i]; }")
    rules = "all: a b c d\na b c d: large.o\n\t$(CXX) -c small.cc -o $@\nlarge.o:\n\t$(CXX) -O1 -c large.cc\n"
    (kymo.folder / "Makefile").write_text(rules)
    compiler = shutil.which("g++", path="/usr/bin")
    finding = kymo.record("make", "-j2", f"CXX={compiler}").view("findings").named("serial_section", "kind")
    assert finding["subject"] == "cc1plus on large.cc"


def test_the_slowest_stage_of_a_pipeline(kymo):
    write_numbers(kymo.folder / "numbers", 1_500_000)
    finding = kymo.record("sh", "-c", "cat numbers | gzip -9 | wc -c").view("findings")[0]
    assert "`gzip -9`" in finding["message"]


def test_xz_with_a_short_last_block(kymo):
    need("xz")
    write_numbers(kymo.folder / "numbers", 400_000)
    run = kymo.record("xz", "-T2", "--block-size=4MiB", "numbers")
    assert "sleeping" not in run.view("findings").names("kind")
    path = run.view("path")
    assert sum(row["unexplained_ns"] or 0 for row in path) < sum(row["path_ns"] for row in path) / 10


def test_sort_only_fills_its_buffer(kymo):
    write_numbers(kymo.folder / "numbers", 3_000_000)
    run = kymo.record("sort", "--parallel=2", "-S", "400M", "numbers", "-o", "sorted")
    assert run.view("processes")[0]["peak_bytes"] > 150 << 20
    assert "growing_memory" not in run.view("findings").names("kind")
