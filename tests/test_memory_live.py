"""The evidence for growing_memory and page_faults, on live runs."""

import sys

from harness import PROGRAMS, line_of

MB = 1 << 20


def of_kind(run, kind):
    return [row for row in run.view("findings") if row["kind"] == kind]


def test_growth_that_is_freed_at_exit(kymo, build):
    (finding,) = of_kind(kymo.record(build("memory.c"), "grows", flags=["--heap"]), "growing_memory")
    assert (finding["function"], finding["line"]) == ("remember", line_of("memory.c", "// what grows"))


def test_faults_are_found_at_their_line(kymo, build):
    (finding,) = of_kind(kymo.record(build("memory.c"), "refaults"), "page_faults")
    assert (finding["function"], finding["line"]) == ("fill", line_of("memory.c", "// where it faults"))
    assert "reuse" in finding["advice"]
    assert not of_kind(kymo.record(build("memory.c"), "copies"), "page_faults")


def test_mapped_files_are_no_growth(kymo):
    with open(kymo.folder / "data", "wb") as data:
        data.truncate(120 * MB)
    run = kymo.record(sys.executable, PROGRAMS / "python/maps_file.py", "data")
    assert run.view("processes")[0]["peak_bytes"] > 120 * MB
    assert not of_kind(run, "growing_memory")
