"""Who waits for whom in both OpenMP runtimes."""

import pytest
from harness import MS, execute

PLANTED_NS = 200 * MS


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_each_wait_has_its_kind_and_waker(kymo, build, compiler):
    run = kymo.record(build("team_waits.c", "-fopenmp", compiler=compiler))
    rows = [row for row in run.view("waits", "--per", "thread") if (row["kind"] or "").startswith("omp ")]
    waited = {}
    for row in rows:
        key = ("primary" if row["tid"] == row["pid"] else "worker", row["kind"])
        waited[key] = waited.get(key, 0) + row["wait_ns"] - row["unfinished_ns"]
        if row["ended_by"]:
            assert (str(row["pid"]) in row["ended_by"]) == (row["tid"] != row["pid"])
    for key in ("primary", "omp barrier"), ("primary", "omp task"):
        assert waited[key] > 0, key
    for kind in "omp idle", "omp lock", "omp task":
        assert waited["worker", kind] > 0, kind
    # The second is at the end of the last region, from which libgomp's worker never wakes.
    assert waited["worker", "omp barrier"] > PLANTED_NS


def test_a_stripped_region_has_its_caller(kymo, build):
    library = build("stripped_region.c", "-fopenmp", "-shared", "-fPIC", "-s", "-DLIBRARY", name="libsolver.so")
    program = build("stripped_region.c", "-Wl,--no-as-needed", str(library))
    assert execute([program]).returncode == 0
    (row,) = kymo.record(program).view("openmp")
    assert row["caller"] == "solve"
