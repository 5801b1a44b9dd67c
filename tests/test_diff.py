import json

import pytest
from browser import drive
from harness import MS, Rows, assert_refused


@pytest.fixture
def runs(kymo, build):
    program = build("causes.c", "-fopenmp")
    return lambda way: [kymo.record(program, way, *health).folder for health in (["healthy"], [])]


def changes(kymo, *folders):
    return Rows(json.loads(kymo("diff", *folders, "--format", "json").stdout))


@pytest.mark.alone
def test_a_slower_function(kymo, runs):
    fast, slow = runs("hot_function")
    row = changes(kymo, fast, slow).named("hot_function")
    assert row["significant"]
    assert row["change_ns"] == pytest.approx(390 * MS, rel=0.2)
    assert "hot_function" in kymo("diff", fast, slow).stdout
    assert_refused(kymo("diff", fast, slow, "--fail-above", "50"), 1, "grew by", "50%")
    assert kymo("diff", slow, fast, "--fail-above", "50").returncode == 0
    assert kymo("diff", fast, slow, "-o", "diff.html").returncode == 0
    assert "hot_function" in drive("look", kymo.folder / "diff.html")["frames"]


def test_a_slower_file(kymo, runs):
    row = changes(kymo, *runs("tiny_writes")).named(str(kymo.folder / "data"))
    assert (row["kind"], row["significant"]) == ("file", True)


@pytest.mark.parametrize("mpi", ["openmpi"], indirect=True)
def test_a_slower_mpi_call(kymo, mpi):
    rows = changes(kymo, *(mpi.record(mpi.ranks, way).folder for way in ("even", "uneven")))
    assert Rows(row for row in rows if row["kind"] == "mpi").named("MPI_Barrier")["change_ns"] > 0


def test_noise_is_no_change(kymo, build):
    rows = changes(kymo, *(kymo.record(build("shares.c")).folder for _ in range(2)))
    assert not [name for name in ("sixty", "inlined_part", "ten") if rows.named(name)["significant"]]


def test_bad_requests(kymo):
    folder = kymo.record("true").folder
    assert_refused(kymo("diff", folder), 2, "two runs")
    assert_refused(kymo("diff", folder, "absent"), 2, "absent")
    assert_refused(kymo("diff", folder, folder, "--fail-above", "much"), 2, "much")
