"""NCCL's analyses on generated runs, whose answers are exact."""

import pytest
from timeline import MS, S, Timeline
from timeline.nccl import KERNEL, Communicator, Gpu

MB = 10**6
STEPS = 5


def job(ranks=4, skews=(), **options):
    timeline = Timeline()
    for skew in skews:
        timeline.node(skew=skew)
    gpus = [Gpu(rank) for rank in timeline.ranks(ranks)]
    return timeline, gpus, Communicator(gpus, **options)


def end_step(gpus):
    for gpu in gpus:
        gpu.await_nccl()
        gpu.compute("update", 1 * MS)
        gpu.synchronize()


def training(compute=lambda rank, step: 19 * MS, transfer=20 * MS, buckets=1, size=400 * MB, before=None, **options):
    """Each bucket is reduced as soon as it has been computed."""
    timeline, gpus, world = job(**options)
    for step in range(STEPS):
        for rank, gpu in enumerate(gpus):
            if before:
                before(rank, gpu.host)
        for _ in range(buckets):
            for rank, gpu in enumerate(gpus):
                gpu.compute("backward", compute(rank, step) // buckets)
            world.all_reduce(transfer // buckets, size // buckets)
        end_step(gpus)
    return timeline


def slow_rank(late):
    return lambda rank, _step: (59 if rank == late else 19) * MS


def diagnoses(run, *options):
    rows = run.view("findings", *options)
    return {row["kind"]: row for row in rows if row["kind"] not in ("hot_function", "sleeping", "startup")}


def pick(row, *columns):
    return [row[column] for column in columns]


@pytest.mark.parametrize("shuffle", [None, 1, 2])
def test_bandwidth_leaves_out_the_wait_for_the_late_rank(generate, shuffle):
    run = generate(training(slow_rank(2), transfer=2 * MS), shuffle=shuffle)
    row = run.view("nccl").named("ncclAllReduce")
    assert pick(row, "communicator", "members", "kernels", "bytes") == [77, 4, 4 * STEPS, 4 * STEPS * 400 * MB]
    assert pick(row, "total_ns", "wait_ns", "late_rank") == [STEPS * 128 * MS, STEPS * 120 * MS, 2]
    assert pick(row, "algorithm_bytes_per_s", "bus_bytes_per_s", "overlap_pct") == [200 * 10**9, 300 * 10**9, 0]
    by_rank = {row["rank"]: row["wait_ns"] for row in run.view("nccl", "--per", "process") if row["name"] == "(all)"}
    assert by_rank == {0: 200 * MS, 1: 200 * MS, 2: 0, 3: 200 * MS}
    assert [pick(row, "number", "start_ns", "wait_ns", "late_rank") for row in run.view("collectives")] == [
        [step + 1, (19 + 62 * step) * MS, 40 * MS, 2] for step in range(STEPS)
    ]


def test_filters(generate):
    run = generate(training(slow_rank(2), transfer=2 * MS))
    assert pick(run.view("nccl", "--rank", "1").named("(all)"), "kernels", "wait_ns", "late_rank") == [5, 200 * MS, 2]
    assert [row["number"] for row in run.view("collectives", "--from", "0.062", "--to", "0.186")] == [2, 3]


def test_the_late_ranks_own_kernel_gets_the_blame(generate):
    run = generate(training(slow_rank(2), transfer=2 * MS))
    path = {row["name"]: row for row in run.view("path")}
    assert {name: row["path_ns"] for name, row in path.items() if row["path_ns"]} == {
        "backward": STEPS * 59 * MS,
        KERNEL: STEPS * 2 * MS,
        "update": STEPS * 1 * MS,
    }
    assert path[KERNEL]["gain_ns"] == STEPS * 2 * MS
    on_path = [
        row["rank"] for row in run.view("path", "--per", "process") if row["name"] == "backward" and row["path_ns"]
    ]
    assert on_path == [2]
    found = diagnoses(run)
    assert list(found) == ["late_rank"]
    assert pick(found["late_rank"], "subject", "function", "cost_ns") == ["rank 2", "backward", STEPS * 30 * MS]
    assert "each waited 200 ms in NCCL" in found["late_rank"]["message"]
    assert "It spent 295 ms in backward, and they 95.0 ms." in found["late_rank"]["message"]


def test_the_late_ranks_host_gets_the_blame(generate):
    run = generate(training(transfer=2 * MS, before=lambda rank, host: rank == 3 and host.work(40 * MS, "log_metrics")))
    assert run.view("path").named("log_metrics")["gain_ns"] == STEPS * 40 * MS
    late = diagnoses(run)["late_rank"]
    assert pick(late, "subject", "function", "cost_ns") == ["rank 3", "log_metrics", STEPS * 30 * MS]
    assert "which no other rank runs" in late["message"]


def test_lateness_that_moves(generate):
    found = diagnoses(generate(training(lambda rank, step: (59 if rank == step % 4 else 19) * MS, transfer=2 * MS)))
    assert list(found) == ["rank_imbalance"]
    assert pick(found["rank_imbalance"], "function", "cost_ns") == ["backward", STEPS * 30 * MS]


@pytest.mark.parametrize("skew", [1 * MS, -7 * MS, 3 * S])
def test_nodes_whose_clocks_disagree(generate, skew):
    run = generate(training(slow_rank(3), transfer=2 * MS, skews=(0, skew)))
    row = run.view("nccl").named("ncclAllReduce")
    assert pick(row, "wait_ns", "late_rank", "bus_bytes_per_s") == [STEPS * 120 * MS, 3, 300 * 10**9]
    assert pick(diagnoses(run)["late_rank"], "subject", "function") == ["rank 3", "backward"]
    assert run.view("path").named("backward")["path_ns"] == pytest.approx(STEPS * 59 * MS, abs=STEPS * 2 * MS)


@pytest.mark.parametrize(
    ("options", "gain_ms", "advice"),
    [
        ({"transfer": 10 * MS}, 10, "stream of its own"),
        ({"transfer": 60 * MS}, 60, "too little computation"),
        ({"transfer": 10 * MS, "size": 4000}, 10, "Combine small"),
        # Only the first of ten buckets is computed before the transfers begin, and the other nine beside them.
        ({"transfer": 60 * MS, "buckets": 10, "compute": lambda *_: 20 * MS}, 42, "too little computation"),
    ],
)
def test_communication_that_nothing_hides(generate, options, gain_ms, advice):
    found = diagnoses(generate(training(**options)))
    assert list(found) == ["exposed_communication"]
    finding = found["exposed_communication"]
    assert pick(finding, "subject", "cost_ns") == ["ncclAllReduce", STEPS * gain_ms * MS]
    assert advice in finding["advice"]


@pytest.mark.parametrize(("transfer_ms", "overlap_pct"), [(10, 90), (20, 90), (22, 100 * 18 / 22)])
def test_no_finding_where_computation_hides_it(generate, transfer_ms, overlap_pct):
    run = generate(training(lambda *_: 20 * MS, transfer=transfer_ms * MS, buckets=10))
    assert run.view("nccl").named("(all)")["overlap_pct"] == pytest.approx(overlap_pct, abs=0.01)
    assert diagnoses(run) == {}


def test_no_finding_where_the_host_is_slower_anyway(generate):
    timeline, gpus, world = job()
    for _ in range(STEPS):
        world.all_reduce(20 * MS, 400 * MB)
        for gpu in gpus:
            gpu.host.work(30 * MS, "load_batch")
            gpu.synchronize()
    run = generate(timeline)
    assert run.view("nccl").named("(all)")["exposed_ns"] == 4 * STEPS * 20 * MS
    assert "exposed_communication" not in diagnoses(run)


def test_kernels_that_are_known_only_by_name(generate):
    run = generate(training(slow_rank(1), is_seen=False))
    row = run.view("nccl").named(KERNEL)
    assert pick(row, "total_ns", "exposed_ns", "unmatched") == [STEPS * 200 * MS, STEPS * 200 * MS, 4 * STEPS]
    assert pick(row, "bytes", "wait_ns", "late_rank", "bus_bytes_per_s", "communicator") == [None] * 5
    finding = diagnoses(run)["exposed_communication"]
    assert finding["cost_ns"] == STEPS * 20 * MS
    assert finding["message"].startswith("With any waits for late ranks")


def test_a_rank_that_was_not_recorded_leaves_the_waits_unknown(generate):
    run = generate(training(slow_rank(3), skews=(0, 0)))
    max(run.folder.glob("*.kymo")).unlink()
    row = run.view("nccl").named("ncclAllReduce")
    assert pick(row, "kernels", "unmatched", "wait_ns", "late_rank") == [2 * STEPS, 2 * STEPS, None, None]


def test_messages_and_roots(generate):
    timeline, (first, second, third), world = job(3)
    first.compute("stage", 30 * MS)
    world.transfer(first, second, 2 * MS, 8 * MB)  # the receiver waits from 0 to 30
    third.compute("stage", 50 * MS)
    world.transfer(second, third, 1 * MS, 1000, is_buffered=True)  # nobody waits
    first.compute("stage", 10 * MS)
    world.collective("ncclBroadcast", 4 * MS, 4 * MB, root=first)  # the second waits from 33 to 40; the third is late
    end_step([first, second, third])
    run = generate(timeline)
    rows = run.view("nccl")
    assert pick(rows.named("ncclRecv"), "total_ns", "wait_ns", "late_rank") == [33 * MS, 30 * MS, 0]
    assert pick(rows.named("ncclSend"), "total_ns", "wait_ns", "late_rank") == [3 * MS, 0, None]
    assert pick(rows.named("ncclBroadcast"), "wait_ns", "late_rank", "bus_bytes_per_s") == [7 * MS, 0, 10**9]
    assert [row["rank"] for row in run.view("collectives") if row["name"] == "ncclRecv"] == [1, 2]


def test_delay_is_followed_through_two_communicators(generate):
    timeline, gpus, _ = job()
    pairs, across = [Communicator(gpus[:2], 1), Communicator(gpus[2:], 2)], Communicator(gpus[1:3], 3)
    for _ in range(STEPS):
        for gpu in gpus:
            gpu.compute("forward", (50 if gpu is gpus[0] else 10) * MS)
        for communicator in (pairs[0], across, pairs[1]):
            communicator.all_reduce(1 * MS, 2 * MB)
        end_step(gpus)
    run = generate(timeline)
    assert {row["communicator"]: row["late_rank"] for row in run.view("nccl")[1:]} == {1: 0, 3: 1, 2: 2}
    assert pick(diagnoses(run)["late_rank"], "subject", "function") == ["rank 0", "forward"]


def test_one_process_with_several_devices(generate):
    timeline = Timeline()
    main = timeline.process().main
    gpus = [Gpu(main, f"GPU {number}") for number in range(2)]
    world = Communicator(gpus)
    gpus[0].compute("forward", 20 * MS)
    gpus[1].compute("forward", 100 * MS)
    world.all_reduce(2 * MS, 2 * MB)
    end_step(gpus)
    run = generate(timeline)
    assert pick(run.view("nccl").named("(all)"), "late_rank", "late_device", "overlap_pct") == [1, "GPU 1", 0]
    assert pick(diagnoses(run)["late_rank"], "subject", "cost_ns") == ["rank 1 (GPU 1)", 40 * MS]


def test_spinning_does_not_count_as_balanced_load(generate):
    timeline = Timeline()
    gpus = [Gpu(rank, f"GPU {number}") for number, rank in enumerate(timeline.ranks(2))]
    gpus[0].compute("forward", 19 * MS)
    gpus[1].compute("forward", 79 * MS)
    Communicator(gpus).all_reduce(20 * MS, 2 * MB)
    end_step(gpus)
    values = {row["name"]: row["value"] for row in generate(timeline).view("efficiency")}
    assert pick(values, "gpu_load_balance", "gpu_communication_efficiency") == pytest.approx([50 / 80, 80 / 100])


def test_a_long_run_is_read_in_stretches(generate):
    timeline, gpus, world = job(2)
    with timeline.repeat(20000, every=8 * MS):
        for rank, gpu in enumerate(gpus):
            gpu.compute("backward", (5 if rank else 1) * MS)
        world.all_reduce(2 * MS, 400 * MB)
        end_step(gpus)
    run = generate(timeline)
    row = run.view("nccl", "--read-budget", "200k").named("ncclAllReduce")
    assert row["coverage_pct"] < 50
    assert pick(row, "late_rank", "bus_bytes_per_s") == [1, 200 * 10**9]
    assert pick(row, "kernels", "wait_ns") == pytest.approx([40000, 80 * S], rel=0.05)
    costs = {kind: row["cost_ns"] for kind, row in diagnoses(run, "--read-budget", "200k").items()}
    assert costs == pytest.approx({"late_rank": 40 * S, "exposed_communication": 40 * S}, rel=0.1)


def test_kernels_in_perfetto(generate):
    keys = ", ".join(f"extract_arg(arg_set_id, '{key}')" for key in ("call", "number", "communicator"))
    (rows,) = generate(training(ranks=2)).sql(
        f"select distinct {keys} from gpu_slice where name glob 'nccl*' order by ts"
    )
    assert rows == [("ncclAllReduce", step + 1, 77) for step in range(STEPS)]


def test_summary_and_sql(generate, kymo):
    run = generate(training(slow_rank(2), transfer=2 * MS))
    summary = " ".join(kymo("report", run.folder).stdout.split())
    assert "A device was in NCCL for 160 ms on average, and computed during 0% of that." in summary
    assert "For 150 ms it only waited, 100% of that for rank 2." in summary
    query = "select late_rank, count(*) as times from collectives group by 1"
    assert kymo("query", "--format", "csv", run.folder, query).stdout.split() == ["late_rank,times", "2,5"]
