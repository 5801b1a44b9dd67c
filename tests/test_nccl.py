"""NCCL and RCCL without a device: on the real library where it runs, and else on stand-ins."""

import signal

import pytest
from gpu import STAND_INS
from harness import MS, conda_prefix, execute
from test_cuda import StandIns
from test_hangs import started
from test_nccl_answers import pick
from test_rocm import BACK_ENDS, Rocm, every_back_end

KERNEL = "ncclDevKernel_Generic(ncclDevKernelArgsStorage<4096ul>)"
SHAPES = {  # of 1000 floats among 4 ranks: the bytes, and the factor of the bus bandwidth
    "ncclAllReduce": (4000, 1.5),
    "ncclAllGather": (16000, 0.75),
    "ncclReduceScatter": (16000, 0.75),
    "ncclAlltoAll": (16000, 0.75),
    "ncclReduce": (4000, 1),
    "ncclBroadcast": (4000, 1),
    "ncclBcast": (8000, 1),
    "ncclGather": (16000, 0.75),
    "ncclScatter": (16000, 0.75),
    "ncclSend+ncclRecv": (4000, 1),
}


class Jobs:
    def __init__(self, kymo, build, cuda):
        self.kymo, self.cuda = kymo, StandIns(kymo, build, cuda)
        library = self.cuda.program(STAND_INS / "nccl.c", "-shared", "-fPIC", name="libnccl.so.2")
        self.program = self.cuda.program("nccl_scenes.c", library)

    def static(self, *flags):
        return self.cuda.program("nccl_scenes.c", STAND_INS / "nccl.c", *flags)

    def play(self, *scene, program=None, **env):
        return self.kymo.record(program or self.program, *scene, env=self.cuda.env | env)


@pytest.fixture
def jobs(kymo, build, cuda):
    return Jobs(kymo, build, cuda)


def collectives(run, *columns):
    """In the order of their numbers. Every kernel must have met its partners."""
    health = run.health()
    assert (run.view("nccl").named("(all)")["unmatched"], health["lost_events"]) == (0, 0)
    assert "NCCL" not in health["notes"]
    return [pick(row, *columns) for row in sorted(run.view("collectives"), key=lambda row: row["number"] or 0)]


def assert_shapes(run):
    rows = [row for row in run.view("nccl") if row["name"] != "(all)"]
    assert {row["name"]: pick(row, "kernels", "members", "bytes") for row in rows} == {
        name: [4, 4, 4 * size] for name, (size, _) in SHAPES.items()
    }
    factors = {row["name"]: row["bus_bytes_per_s"] / row["algorithm_bytes_per_s"] for row in rows}
    assert factors == pytest.approx({name: factor for name, (_, factor) in SHAPES.items()}, rel=0.01)
    assert len({row["communicator"] for row in rows} - {None}) == 1
    assert collectives(run, "number", "name")[4:] == [[number + 1, name] for number, name in enumerate([*SHAPES][:-1])]


def test_bytes_and_bus_bandwidth_of_each_call(jobs):
    assert_shapes(jobs.play("shapes", 4))


@every_back_end
def test_rccl(kymo, build, monkeypatch, back_end):
    rocm = Rocm(kymo, build, monkeypatch).install(**BACK_ENDS[back_end])
    library = rocm.library("nccl.c", "librccl.so.1", "-DHIP", "-O2")
    hip = rocm.library("hip.c", "libamdhip64.so")
    program = build("nccl_scenes.c", "-DHIP", library, hip, f"-Wl,-rpath,{library.parent}")
    assert_shapes(rocm.play("shapes", 4, program=program))


def test_a_static_copy_that_exports_nothing(jobs):
    assert_shapes(jobs.play("shapes", 4, program=jobs.static()))


def test_a_stripped_static_copy_gives_times_and_a_note(jobs):
    run = jobs.play("shapes", 2, program=jobs.static("-s"))
    assert pick(run.view("nccl").named(KERNEL), "kernels", "bytes", "unmatched") == [20, None, 20]
    assert "linked statically and then stripped" in run.health()["notes"]


def test_groups_and_refused_calls(jobs):
    run = jobs.play("groups", 2)
    assert run.result.stdout == "4\n4\n"
    assert sorted(collectives(run, "number", "name", "bytes")) == [
        [1, "(several calls)", 40 + 80 + 2 * 20],
        [5, "ncclAllReduce", 0],  # the rest of that group, in a second kernel
        [5, "ncclAllReduce", 4000],
    ]
    assert pick(run.view("nccl").named("ncclAllReduce"), "kernels", "calls") == [4, 20]


@pytest.mark.parametrize("option", ["blocking", "nonblocking"])
def test_split_communicators_in_one_group(jobs, option):
    run = jobs.play("split", 4, option)
    assert sorted(collectives(run, "members", "number", "bytes")) == [[1, 1, 1200], [3, 1, 1200], [4, 1, 1600]]
    assert len(run.view("collectives").names("communicator")) == 3


def test_two_communicators_from_one_id(jobs):
    assert sorted(collectives(jobs.play("twins", 2), "number", "bytes")) == [[1, 400], [1, 800]]


def test_one_thread_with_two_devices(jobs):
    run = jobs.play("devices", 1)
    assert collectives(run, "number", "members", "bytes") == [[1, 2, 4000]]
    query = """select device, value from slices join arguments on slice = slices.id join tracks on tracks.id = track
        where arguments.name = 'rank' order by 1"""
    lines = jobs.kymo("query", "--format", "csv", run.folder, query).stdout.splitlines()
    assert lines[1:] == ["NVIDIA H100 (0000:83:00.0),0", "NVIDIA H100 (0000:84:00.0),1"]


def test_a_graphs_calls_count_at_each_launch(jobs):
    assert collectives(jobs.play("graph", 2), "number", "name", "bytes") == [
        [1, "ncclAllReduce", 40],
        [2, "ncclAllGather", 160],
        [3, "ncclAllReduce", 120],
        [4, "ncclAllReduce", 40],
        [5, "ncclAllGather", 160],
    ]


def test_the_late_rank(jobs):
    run = jobs.play("late", 2, PRETENDED_TRANSFER_NS=str(5 * MS))
    assert pick(run.view("nccl").named("ncclAllReduce"), "kernels", "late_rank", "unmatched") == [6, 1, 0]
    assert collectives(run, "number", "late_rank") == [[1, 1], [2, 1], [3, 1]]


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("reduce", "never entered ncclAllReduce no. 5 of communicator"),
        ("receive", "on the GPU for a message from"),
        ("graph", "never entered ncclAllReduce no. 9 of communicator"),
    ],
)
def test_a_hang_is_judged_by_the_counts(kymo, jobs, case, words):
    with started(kymo, jobs.program, "stuck", 2, case, env=jobs.cuda.env) as job:
        assert "is in load_batch" in job.await_verdict(words)
        assert job.cancel(signal.SIGINT)["kind"] == "hang"


@pytest.mark.slow
def test_the_real_library_without_a_device(kymo, build):
    folder = conda_prefix("nccl=2.30", "cuda-version=12.9") / "lib"
    program = build("nccl_refusals.c", folder / "libnccl.so.2", f"-Wl,-rpath,{folder}")
    run = kymo.record(program)
    assert run.result.stdout == execute([program]).stdout
    assert run.result.stdout.split()[:6] == ["5", "0", "4", "4", "4", "4"]
    calls = {row["name"]: row["calls"] for row in run.functions() if row["source"] == "nccl"}
    once = ["ncclGroupStart", "ncclAllReduce", "ncclSend", "ncclBcast", "ncclCommInitAll", "ncclCommDestroy"]
    assert calls == {"ncclGroupEnd": 2, **dict.fromkeys(once, 1)}
    assert run.health()["hooks_missed"] == 0


def test_the_calls_own_bytes(kymo, build, install):
    run = kymo.record(build("markers.c", "-DROCTX", install("hip.c", "librccl.so.1")))
    assert run.result.stdout == "4 5\n"
    assert {row["name"]: row["total"] for row in run.view("metrics")}.items() >= {
        ("ncclAllReduce", 400),
        ("ncclSend", 80),
    }
