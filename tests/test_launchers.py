"""Ranks on one node and on several, failing ranks, and merged runs."""

import json
import os
import re
import subprocess

import pytest
from harness import Run, assert_refused, execute, need, told, wait_until
from mpi import arrows, by_call
from timeline.ring import ring


def captures(run):
    return sorted(run.folder.glob("*.kymo"))


def test_ranks_share_a_recorder_and_a_summary(mpi):
    run = mpi.record_inside(mpi.ranks, "collectives", count=3)
    assert run.result.returncode == 0, run.result.stderr
    assert len(captures(run)) == run.result.stderr.count("MPI by rank") == 1
    assert [row["rank"] for row in run.view("ranks")] == [0, 1, 2]
    run.sql("select 1", trace=run.folder / "trace.pftrace")

    before = run.capture.read_bytes()
    again = execute([*mpi.launcher(), mpi.kymo.program, "run", "-o", run.folder, "--", mpi.ranks])
    assert again.returncode == 0, again.stderr
    (moved,) = run.folder.glob("job-*")
    assert again.stderr.count(f"so this one goes to {moved}") == 1
    assert [row["rank"] for row in Run(mpi.kymo, moved).view("ranks")] == [0, 1]
    assert run.capture.read_bytes() == before


def test_default_folder_is_the_jobs(mpi):
    execute([*mpi.launcher(), mpi.kymo.program, "run", "-q", "--", mpi.ranks], cwd=mpi.kymo.folder)
    (folder,) = (mpi.kymo.folder / "kymo-output").glob("job-*")
    assert len(Run(mpi.kymo, folder).view("ranks")) == 2


def test_launcher_inside_a_script(mpi):
    command = " ".join(map(str, [*mpi.launcher(), mpi.ranks, "threads"]))
    run = mpi.kymo.record("sh", "-c", f"{command} && {command}")
    assert sorted(row["rank"] for row in run.view("ranks")) == [0, 0, 1, 1]
    assert sum(row["transfers"] for row in run.view("traffic")) == 400


def test_several_programs_and_settings_reach_the_ranks(mpi):
    (mpi.kymo.folder / "env").symlink_to(mpi.ranks)
    run = mpi.record(mpi.ranks, ":", "-n", "1", "./env", count=1, flags=["-R", "^main$"], env={"KYMO_LOOPS": "no"})
    assert run.view("processes").names() == {"ranks", "env"}
    assert run.functions().named("main")["calls"] == 2


def test_a_rank_without_kymo_is_missed_aloud(mpi):
    run = mpi.record_inside(mpi.ranks, "threads", ":", "-n", "1", mpi.ranks, "threads", count=1)
    assert run.result.returncode == 0
    assert "only 1 of 2 ranks" in run.result.stderr


@pytest.mark.parametrize("inside", [False, True])
@pytest.mark.parametrize("failure", ["abort", "crash"])
def test_a_failing_rank_loses_nothing(mpi, failure, inside):
    status = execute([*mpi.launcher(), mpi.ranks, failure]).returncode
    run = mpi.record_inside(mpi.ranks, failure) if inside else mpi.record(mpi.ranks, failure, status=None)
    assert (run.result.returncode == 7) if failure == "abort" and status == 7 else run.result.returncode
    wait_until(lambda: run.health()["complete"])
    rows = by_call(run)
    assert [rows[rank, "MPI_Barrier"]["calls"] for rank in (0, 1)] == [25, 25]
    assert rows[0, "MPI_Recv"]["total_ns"] > 1e8
    if inside:
        wait_until((run.folder / "trace.pftrace").exists)


@pytest.fixture
def two_nodes(mpi):
    """Hydra reaches its ranks by an inherited descriptor, which works across network namespaces."""
    need("unshare")
    apart = ["unshare", *["--map-root-user"] * bool(os.geteuid()), "--uts", "--net", "--time", "--fork"]
    if execute([*apart, "true"]).returncode:
        pytest.skip("this user may not make namespaces")
    script = 'echo node$PMI_RANK > /proc/sys/kernel/hostname 2>/dev/null || hostname node$PMI_RANK; exec "$@"'
    wrapper = ["sh", "-c", f"exec {' '.join(apart)} --monotonic $((PMI_RANK * 5000)) sh -c '{script}' - \"$@\"", "-"]
    run = mpi.record_inside(mpi.ranks, "waits", wrapper=["env", "UCX_TLS=sysv,self", *wrapper])
    assert run.result.returncode == 0, run.result.stderr
    return run


@pytest.mark.alone
@pytest.mark.parametrize("mpi", ["mpich"], indirect=True)
def test_two_nodes_with_clocks_apart(two_nodes):
    run = two_nodes
    assert [path.name.split(".")[0] for path in captures(run)] == ["node0", "node1"]
    assert run.result.stderr.count("MPI by rank") == 1
    arrivals = told(run.result)
    late_ns = arrivals["MPI_Barrier.late"] - 5000 * 10**9 - arrivals["MPI_Barrier.early"]
    assert by_call(run)[0, "MPI_Barrier"]["wait_ns"] == pytest.approx(late_ns, rel=0.15)
    assert [row["host"] for row in run.view("ranks")] == ["node0", "node1"]
    assert arrows(run) == [(0, 1, 1, 1), (0, 1, 2, 2), (1, 0, 3, 3)]


@pytest.mark.parametrize(("skew_us", "drift_ppm"), [(0, 0), (-700_000, 0), (3000, 20)])
def test_clocks_are_aligned_by_messages(generate, skew_us, drift_ppm):
    run = generate(ring(4, 1, 2000, skew_us, drift_ppm))
    ranks = run.view("ranks")
    for rank in (0, 2, 3):
        assert ranks[rank]["wait_ns"] == pytest.approx(2000 * 1e6, rel=0.03)
    assert ranks[1]["wait_ns"] < 60e6
    assert ranks[2]["late_rank"] == 1
    assert arrows(run) == sorted([(rank, (rank + 1) % 4, 1, 1) for rank in range(4)] * 2000)


def test_merge(kymo, generate, build):
    runs = [generate(ring(5, 1, 20, 300)), kymo.record(build("regions.c"))]
    merged = Run(kymo, kymo.folder / "all.kymo")
    assert kymo("merge", *[run.folder for run in runs], "-o", merged.folder).returncode == 0
    for options in (["mpi"], ["functions"], ["counters"], ["functions", "--to", "0.01"], ["tree", "--per", "thread"]):
        apart = kymo("report", *[run.folder for run in runs], "--format", "json", "--view", *options)
        assert merged.view(*options) == json.loads(apart.stdout) != []
    merged.sql("select 1", trace=merged.export(kymo.folder / "all.pftrace"))
    assert_refused(kymo("merge", runs[0].folder, "-o", merged.folder), 2, "exists")
    assert_refused(kymo("merge", "nowhere", "-o", "new.kymo"), 1, "nowhere")
    merged.folder.write_bytes(merged.folder.read_bytes()[:-100])
    assert_refused(kymo("report", merged.folder), 1, "cut short")


def test_merge_under_a_launcher(mpi, generate):
    run, kymo = generate(ring(7, 1, 20)), mpi.kymo
    assert kymo("merge", run.folder, "-o", "alone.kymo").returncode == 0
    assert kymo("merge", run.folder, "-o", "shared.kymo", wrapper=mpi.launcher(3)).returncode == 0
    assert (kymo.folder / "shared.kymo").read_bytes() == (kymo.folder / "alone.kymo").read_bytes()
    assert not list(kymo.folder.glob("shared.kymo.*"))


def test_tasks_with_slurms_variables(kymo, build):
    """A stand-in for srun, whose tasks are not its descendants. One task is linked statically."""
    step = {"SLURM_JOB_ID": "71", "SLURM_STEP_ID": "2", "SLURM_STEP_NUM_TASKS": "2", "SLURM_GTIDS": "0,1"}
    programs = [build("regions.c"), build("regions.c", "-static")]
    tasks = [
        kymo.start("run", "--", program, errors="replace", env={**os.environ, **step, "SLURM_PROCID": str(rank)})
        for rank, program in enumerate(programs)
    ]
    first, second = [task.communicate(timeout=60)[1] for task in tasks]
    assert "3 processes" in first  # one is a child
    assert "linked statically" in first
    assert second == ""
    assert len(captures(Run(kymo, kymo.folder / "kymo-output" / "job-71.2"))) == 1


@pytest.mark.parametrize(
    ("line", "wrapped"),
    [
        ("srun -N 2 --ntasks-per-node 4 -J sleep -p test --exclusive true x", ["true"]),
        ("srun --cpu-bind=cores -l -- ./app : -n 1 true", ["./app", "true"]),
        ("mpiexec -genv A sleep -ppn 2 -launcher ssh true sleep", ["true"]),
        ("mpirun --mca btl self -x env --oversubscribe true", ["true"]),
        ("mpiexec -genv A=B -n 2 --env C=D true sleep", ["true"]),
        ("flux run -N 2 -o cpu-affinity=off --label-io true x", ["true"]),
        ("jsrun -n 4 -a 1 -g 1 --smpiargs=-gpu true x", ["true"]),
        ("flux jobs true", []),
        ("srun --multi-prog tasks.conf", []),
        ("mpirun -wdir elsewhere --oversubscribe app true", ["app"]),
        ("mpirun -wdir elsewhere --unknown app true", []),
        ("mpirun --unknown sort true", []),
        ("mpirun -s true", []),
    ],
)
def test_programs_are_found_among_a_launchers_options(kymo, line, wrapped):
    name, *words = line.split()
    launcher = kymo.folder / name
    launcher.write_text('#!/bin/sh\nprintf "%s " "$@"\n')
    launcher.chmod(0o755)
    given = subprocess.check_output([kymo.program, "run", "--", launcher, *words], cwd=kymo.folder, text=True).split()
    assert [given[place + 2] for place, word in enumerate(given) if word == "--export=none"] == wrapped
    assert re.sub(rf"{kymo.program} run .*? --export=none -- ", "", " ".join(given)).split() == words
