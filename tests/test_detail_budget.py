"""Real programs under the detail budget, and MPI under the overhead cap. Estimates are tested in test_stretches.py."""

import shutil

import pytest
from harness import assert_refused, wait_until
from mpi import Mpi, by_call

CALLS = 300_000
TRACED = ["--overhead", "off", "-R", "^(main|turn|last)$"]
MESSAGES, BYTES, POLLS = 400 * 200, 400 * 200 * 201 // 2, 100_000


def slice_counts(run):
    query = "select name, count(*) from slices group by name"
    result = run.kymo("query", run.folder, query, "--format", "csv")
    assert result.returncode == 0, result.stderr
    return {name: int(count) for name, count in (line.rsplit(",", 1) for line in result.stdout.splitlines()[1:])}


def test_the_budget_thins_the_timeline_and_not_the_totals(kymo, build):
    command = [build("steady_calls.c"), CALLS]
    whole, thinned, bare = (
        kymo.record(*command, flags=[*TRACED, "--detail-budget", size]) for size in ("off", "100k", "0")
    )
    for run in (whole, thinned, bare):
        assert {name: run.functions().calls()[name] for name in ("main", "turn", "last")} == {
            "main": 1,
            "turn": CALLS,
            "last": 1,
        }
    assert slice_counts(whole)["turn"] == CALLS
    assert "scaled up" not in whole.health()["notes"]
    kept = slice_counts(thinned)
    assert (kept["main"], 0 < kept["turn"] < CALLS // 2) == (1, True)
    assert "--detail-budget" in thinned.health()["notes"]
    assert slice_counts(bare) == {}


def test_totals_reach_the_disk_while_detail_is_held_back(kymo, build):
    """A copy of the capture is what a recorder that is killed leaves."""
    run, copy = kymo.next_run(), kymo.next_run()
    copy.folder.mkdir()
    flags = ["-o", run.folder, "--export", "none", *TRACED, "--detail-budget", "100k"]
    with kymo.start("run", *flags, "--", build("steady_calls.c"), CALLS, "sleep") as process:
        try:
            process.stdout.readline()
            wait_until(lambda: shutil.copy(run.capture, copy.folder) and copy.functions().calls().get("last"))
            assert copy.functions().calls()["turn"] == CALLS
            assert "last" not in slice_counts(copy)
            assert run.functions().calls()["turn"] == CALLS
        finally:
            process.terminate()
    assert run.functions().calls()["turn"] == CALLS


def test_a_budget_is_a_size_or_off(kymo):
    assert_refused(kymo("run", "--detail-budget", "lots", "--", "true"), 2, "detail-budget", "or off")


@pytest.mark.parametrize(("family", "cap"), [("openmpi", "0.1"), ("mpich", "0.1"), ("openmpi", "off")])
def test_mpi_totals_are_exact_under_the_cap(kymo, build, family, cap):
    mpi = Mpi(family, kymo, build)
    program = build("busy_ranks.c", compiler=f"mpicc.{family}")
    launcher = [word if word != "1" else "0" for word in mpi.launcher()]  # polls must not yield
    run = kymo.record(*launcher, program, flags=["--overhead", cap, "--detail-budget", "off"])
    for options in ([], ["--per", "site", "--rank", "1"]):
        rows = by_call(run, *options)
        assert [rows[1, name]["calls"] for name in ("MPI_Isend", "MPI_Irecv", "MPI_Iprobe")] == [
            MESSAGES,
            MESSAGES,
            POLLS,
        ]
        assert (rows[1, "MPI_Isend"]["sent_bytes"], rows[1, "MPI_Waitall"]["received_bytes"]) == (BYTES, BYTES)
    assert [(row["transfers"], row["bytes"]) for row in run.view("traffic")] == [(MESSAGES, BYTES)] * 2
    assert (slice_counts(run)["MPI_Isend"] == 2 * MESSAGES) == (cap == "off")


@pytest.mark.slow
def test_messages_are_matched_across_gaps(kymo, build):
    mpi = Mpi("mpich", kymo, build)
    run = mpi.record(build("busy_ranks.c", compiler="mpicc.mpich"), flags=["--overhead", "1"])
    (((arrows, alike),), ((gaps,),)) = run.sql(
        "select count(*), sum(extract_arg(a.arg_set_id, 'debug.sent_bytes') = "
        "extract_arg(b.arg_set_id, 'debug.received_bytes')) "
        "from flow join slice a on a.id = slice_out join slice b on b.id = slice_in where a.name = 'MPI_Isend'",
        "select count(*) from slice where name = 'no MPI slices (--overhead)'",
    )
    assert gaps > 0
    assert arrows == alike > 10_000
