"""No launcher has a rank refused, and each job is a run of its own."""

import os
import pty
import shutil
import socket
import subprocess
import sys

import pytest
from harness import TIMEOUT_S, Run, conda_prefix, execute, need, wait_until

# As the launchers' source and manuals have them. {rank} is 0 or 1, and {job} differs from job to job.
VARIABLES = {
    "torchrun": "RANK={rank} WORLD_SIZE=2 LOCAL_WORLD_SIZE=2 TORCHELASTIC_RUN_ID={job} MASTER_PORT=29500",
    "torchrun with a fixed id": "RANK={rank} WORLD_SIZE=2 LOCAL_WORLD_SIZE=2 TORCHELASTIC_RUN_ID=none",
    "torchrun under srun": "RANK={rank} WORLD_SIZE=2 LOCAL_WORLD_SIZE=2 TORCHELASTIC_RUN_ID={job} "
    "SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=3",
    "intel": "PMI_RANK={rank} PMI_SIZE=2 MPI_LOCALNRANKS=2 I_MPI_HYDRA_UUID={job}",
    "gforker": "PMI_RANK={rank} PMI_SIZE=2",
    "flux": "FLUX_TASK_RANK={rank} FLUX_JOB_SIZE=2 FLUX_JOB_NNODES=1 FLUX_JOB_ID=ƒ{job} PMI_RANK={rank} PMI_SIZE=2",
    "jsrun": "JSM_NAMESPACE_RANK={rank} JSM_NAMESPACE_SIZE=2 JSM_NAMESPACE_LOCAL_SIZE=2 PMIX_NAMESPACE={job}",
    "pals": "PALS_RANKID={rank} PALS_LOCAL_SIZE=2 PALS_APID={job} PMI_RANK={rank} PMI_SIZE=2",
    "srun from a shell under srun": "SLURM_PROCID={rank} SLURM_STEP_NUM_TASKS=2 SLURM_GTIDS=0,1 SLURM_STEP_ID={job} "
    "SLURM_PTY_PORT=4000 SLURM_TASK_PID=$BASHPID",
}
WITHOUT_SIZE = {
    "pals without PMI": "PALS_RANKID={rank} PALS_LOCAL_SIZE=2 PALS_APID={job}",
    "pmix": "PMIX_RANK={rank} PMIX_NAMESPACE={job}",
    "blaunch": "LSF_PM_TASKID=$(({rank} + 1)) LSB_JOBID=7",
    "named by the user": "KYMO_JOB=step/{job}",
}
# Like ranks in MPI_Init, neither ends before both have started.
MEET = ["sh", "-c", "echo >> met; until [ $(( $(wc -l < met) % 2 )) = 0 ]; do sleep .02; done"]


def launch(kymo, variables, *command, job=1):
    """Starts two ranks, each through a wrapper script that does not exec."""
    ranks = [f'(export {variables.format(rank=rank, job=job)}; exec sh -c \'"$@"; exit\' - "$@")' for rank in (0, 1)]
    script = f"{ranks[1]} & {ranks[0]} && wait $!"
    result = execute(["bash", "-c", script, "-", *command], cwd=kymo.folder, start_new_session=True)
    assert result.returncode == 0, result.stderr
    return result


def ranks_of(run):
    return sorted(row["rank"] for row in run.view("processes") if row["rank"] is not None)


@pytest.mark.parametrize("launcher", [*VARIABLES, *WITHOUT_SIZE])
def test_each_job_is_one_run(kymo, launcher):
    variables = {**VARIABLES, **WITHOUT_SIZE}[launcher]
    command = [kymo.program, "run", "-o", "out", "--export", "none", "--no-children", "--", *MEET]
    first = Run(kymo, kymo.folder / "out", launch(kymo, variables, *command))
    wait_until(lambda: first.health()["complete"])
    before = first.capture.read_bytes()
    result = launch(kymo, variables, *command, job=2)
    (moved,) = first.folder.glob("job-*")
    assert result.stderr.count(f"so this one goes to out/{moved.name}\n") == 1
    assert first.capture.read_bytes() == before
    for run in (first, Run(kymo, moved, result)):
        assert run.result.stderr.count("more:") == 1
        assert run.health()["processes"] == 2
        assert ranks_of(run) == ([0, 1] if launcher in VARIABLES else [])


def test_workers_of_a_recorded_torchrun_have_ranks(kymo):
    workers = [f"{VARIABLES['torchrun'].format(rank=rank, job=1)} sh -c 'sleep 0; true'" for rank in (0, 1)]
    run = kymo.record("sh", "-c", "; ".join([*workers, "true"]))
    ranks = [(row["name"], row["rank"]) for row in run.view("processes") if row["rank"] is not None]
    assert sorted(ranks) == [("sh", 0), ("sh", 1)]


def test_only_the_mpi_program_in_a_wrapper_is_the_rank(mpi):
    run = mpi.record_inside("sh", "-c", f"{mpi.ranks}; exit")
    assert [row["name"] for row in run.view("processes") if row["rank"] is not None] == ["ranks"] * 2


def test_an_unknown_launcher_behind_kymo(kymo):
    launcher = kymo.folder / "mpiexec"
    launcher.write_text('#!/bin/sh\nshift 2\nenv -i "$@" & env -i "$@" && wait $!\n')
    launcher.chmod(0o755)
    run = kymo.record(launcher, "-n", "2", *MEET, flags=["--no-children"])
    assert run.health()["processes"] == 2


def test_an_unknown_launcher_in_front_of_kymo(kymo):
    launch(kymo, "NOTHING=known", kymo.program, "run", "-o", "out", "--no-children", "--", *MEET)
    assert Run(kymo, kymo.folder / "out").health()["processes"] == 2


def test_another_command_is_not_mixed_into_a_run_that_goes_on(kymo):
    first = kymo.start("run", "-o", "out", "--", "cat")
    wait_until(lambda: list(kymo.folder.glob("out/*.kymo")))
    assert "so this one goes to out/true-" in kymo("run", "-o", "out", "--", "true").stderr
    first.communicate()
    (moved,) = kymo.folder.glob("out/true-*")
    assert Run(kymo, moved).view("processes").names() == {"true"}
    assert Run(kymo, moved.parent).view("processes").names() == {"cat"}


def test_a_job_whose_first_rank_is_not_recorded_has_a_summary(kymo):
    script = f"[ $PMI_RANK = 0 ] || exec {kymo.program} run -o out -- true"
    assert launch(kymo, VARIABLES["intel"], "sh", "-c", script).stderr.count("more:") == 1
    assert (kymo.folder / "out/trace.pftrace").exists() and (kymo.folder / "out/report.html").exists()


def test_a_rank_that_cannot_be_recorded_runs(kymo):
    result = launch(kymo, VARIABLES["intel"], kymo.program, "run", "-o", "/proc/no/room", "--", *MEET)
    assert result.stderr.count("this rank runs, but is not recorded: cannot create /proc/no/room") == 2


def test_ranks_that_start_their_own_recorders_share_a_folder(kymo, build_folder):
    variables = [f"LD_PRELOAD={build_folder}/lib/kymo/libkymo.so", "KYMO_OUTPUT=out", "KYMO_CHILDREN=false"]
    launch(kymo, VARIABLES["intel"], "env", *variables, "sleep", "0")
    assert Run(kymo, kymo.folder / "out").health()["processes"] == 2


def test_a_shell_under_srun_is_no_rank(kymo):
    step = "SLURM_JOB_ID=7 SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=0 SLURM_GTIDS=0,1,2,3 SLURM_PTY_PORT=4000 PMIX_RANK=0"
    task = f'export {step}; exec sh -c \'export SLURM_TASK_PID=$$; "$@"; "$@"; true\' - "$@"'
    ours, theirs = pty.openpty()
    command = ["sh", "-c", task, "-", kymo.program, "run", "-q", "--", "true"]
    assert subprocess.run(command, stdin=theirs, cwd=kymo.folder, timeout=TIMEOUT_S).returncode == 0
    os.close(ours)
    os.close(theirs)
    assert len(list(kymo.folder.glob("kymo-output/true-*"))) == 2


def test_only_the_default_folder_is_kept_from_git(kymo):
    assert kymo("run", "--", "true").returncode == kymo("run", "-o", "mine", "--", "true").returncode == 0
    assert (kymo.folder / "kymo-output/.gitignore").read_text() == "*\n"
    assert len(list(kymo.folder.glob("**/.gitignore"))) == 1


def check_launcher(kymo, launcher, program, env=None):
    """In front of kymo with a wrapper, again into the same folder, behind kymo, and with a rank that fails."""
    inner = ["sh", "-c", '"$@"; exit', "-", kymo.program, "run", "-o", "out", "--", program, "collectives"]
    for _ in range(2):
        result = execute([*launcher, *inner], cwd=kymo.folder, env=env or {})
        assert (result.returncode, result.stderr.count("MPI by rank")) == (0, 1), result.stderr
    (moved,) = kymo.folder.glob("out/job-*")
    behind = kymo.record(*launcher, program, "collectives", env=env or {})
    for run in (Run(kymo, moved.parent), Run(kymo, moved), behind):
        assert [row["rank"] for row in run.view("ranks")] == [0, 1, 2]
        assert len(list(run.folder.glob("*.kymo"))) == 1
    failed = kymo.record(*launcher, program, "abort", status=None, env=env or {})
    assert failed.result.returncode
    wait_until(lambda: failed.health()["complete"])


@pytest.mark.parametrize("mpi", ["openmpi"], indirect=True)
@pytest.mark.parametrize("options", [[], ["-wdir", "inner"], ["--path", "inner"], ["-s"]])
def test_open_mpi_finds_the_program_as_it_does_alone(mpi, options):
    folder = mpi.kymo.folder / ("inner" if "inner" in options else ".")
    folder.mkdir(exist_ok=True)
    shutil.copy("/bin/sh", folder / "app")
    command = [*mpi.launcher(), *options, "./app" if "-s" in options else "app", "-c", "echo $0"]
    alone = execute(command, cwd=mpi.kymo.folder)
    assert alone.stdout.count("app\n") == 2
    run = mpi.kymo.record(*command)
    assert run.result.stdout == alone.stdout
    assert [row["name"] for row in run.view("processes")].count("app") == 2


@pytest.mark.parametrize("option", ["-outfile-pattern", "-never-heard-of"])
def test_a_value_that_names_a_program_stays_a_value(kymo, option):
    launcher = kymo.folder / "mpiexec"
    launcher.write_text('#!/bin/sh\necho $2\nshift 2\nexec "$@"\n')
    launcher.chmod(0o755)
    run = kymo.record(launcher, option, "sort", "/bin/true")
    assert run.result.stdout == "sort\n"
    assert "true" in run.view("processes").names()


@pytest.mark.parametrize("mpi", ["mpich"], indirect=True)
def test_hydra_with_a_port(mpi):
    check_launcher(mpi.kymo, [*mpi.launcher(3), "-pmi-port"], mpi.ranks)


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["mpiexec.hydra", "mpiexec.hydra -pmi-port", "mpiexec.gforker"])
def test_mpich_5(kymo, build, launcher):
    prefix = conda_prefix("mpich=5")
    program = build("ranks.c", f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lmpi")
    name, *options = launcher.split()
    check_launcher(kymo, [prefix / "bin" / name, *options, "-n", "3"], program, {"UCX_TLS": "sysv,self"})


@pytest.mark.slow
def test_open_mpi_5(kymo, build):
    prefix = conda_prefix("openmpi=5")
    program = build("ranks.c", f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lmpi")
    options = ["--oversubscribe", "--allow-run-as-root", "--mca", "pml", "ob1", "--mca", "btl", "self,sm"]
    check_launcher(kymo, [prefix / "bin/mpirun", *options, "-n", "3"], program)


@pytest.mark.slow
def test_intel_mpi_with_two_proxies(kymo, build):
    """Its package has no headers, but it has MPICH's binary interface."""
    prefix = conda_prefix("impi_rt")
    need("/usr/include/x86_64-linux-gnu/mpich/mpi.h")
    library = next(prefix.glob("lib/**/libmpi.so.12"))
    program = build("ranks.c", "-I/usr/include/x86_64-linux-gnu/mpich", library, f"-Wl,-rpath,{library.parent}")
    env = {"I_MPI_ROOT": str(prefix), "I_MPI_FABRICS": "shm", "PATH": f"{prefix}/bin:{os.environ['PATH']}"}
    check_launcher(kymo, [prefix / "bin/mpiexec", "-n", "3"], program, env)
    nodes = ["-launcher", "fork", "-hosts", "localhost,127.0.0.1", "-ppn", "1", "-n", "2"]
    command = [prefix / "bin/mpiexec", *nodes, kymo.program, "run", "--", *MEET]
    assert execute(command, cwd=kymo.folder, env=env).returncode == 0
    (folder,) = kymo.folder.glob("kymo-output/job-*")
    assert ranks_of(Run(kymo, folder)) == [0, 1]


@pytest.mark.slow
def test_torchrun(kymo):
    """Without --standalone, every job has the same id."""
    need("torchrun")
    (kymo.folder / "train.py").write_text("import torch.distributed as d\nd.init_process_group('gloo')\nd.barrier()\n")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = ["torchrun", "--nproc_per_node=2", f"--master_port={port}", "-r", "1", "-t", "1", "--log_dir=logs"]
    env = {"GLOO_SOCKET_IFNAME": "lo"}
    inner = ["--no_python", kymo.program, "run", "-o", "out", "--", sys.executable, "train.py"]
    for _ in range(2):
        result = execute([*launcher, *inner], cwd=kymo.folder, env=env)
        assert result.returncode == 0, result.stderr
    (moved,) = kymo.folder.glob("out/job-*")
    for run in (Run(kymo, moved.parent), Run(kymo, moved), kymo.record(*launcher, "train.py", env=env)):
        assert ranks_of(run) == [0, 1]


@pytest.mark.parametrize("mpi", ["mpich"], indirect=True)
def test_ranks_rewritten_for_omnitrace_each_write_their_files(mpi, build_folder):
    folder, tools = mpi.kymo.folder, build_folder / "libexec/kymo/omnitrace"
    assert execute([tools / "omnitrace-instrument", "-o", "copy", "--", mpi.ranks], cwd=folder).returncode == 0
    result = execute([*mpi.launcher(), "./copy"], cwd=folder, env={"OMNITRACE_TIME_OUTPUT": "off"})
    assert result.returncode == 0, result.stderr
    traces = sorted(path.name for path in folder.glob("omnitrace-*/perfetto-trace*"))
    assert traces == ["perfetto-trace-0.proto", "perfetto-trace-1.proto"]
