"""The verdict on generated jobs that were cancelled."""

import json

import pytest
from timeline import S, clock, line
from timeline.catalog import Word
from timeline.stuck import ANY, JOINS, LONGEST_WAIT, MAIN, NOW, QUEUES, RECEIVED, RECEIVES, SENDS, SINCE, StuckJob


@pytest.fixture
def verdict(generate):
    def of(job):
        found = [row for row in generate(job.close()).view("findings") if row["kind"] in ("hang", "deadlock", "stall")]
        assert len(found) <= 1
        return found[0] if found else None

    return of


def threads(*names):
    job = StuckJob(0)
    process = job.timeline.process()
    return job, process.main, *map(process.thread, names)


def lock_behind_collective(count):
    job = StuckJob(count, nodes=2, entered=2397)
    late = job.ranks[37]
    prefetch = late.process.thread("prefetch")
    job.in_collective([rank for rank in job.ranks if rank is not late], "MPI_Allreduce", 2398)
    frames = [MAIN, line("load_shard", "/src/loader.py", 88)]
    job.last.sleeps(late, "mutex", "Lock.acquire", SINCE, frames, object="cache_lock", waits_for=[prefetch])
    job.caller(late)
    job.sleeps(prefetch, "storage", "read", "fetch", object="/data/x")
    return job


def test_chain_from_a_collective_through_a_lock_to_a_file(verdict):
    found = verdict(lock_behind_collective(1024))
    assert found["message"] == (
        "Rank 37 never entered MPI_Allreduce no. 2,398, where the other 1,023 wait. It is in load_shard "
        "(loader.py:88), waiting for cache_lock, which its thread 'prefetch' holds in read() of /data/x, called from "
        "fetch (app.c:40). 1,024 threads have been stuck for 80.0 s. Rank 37 is pid 137 on node00000."
    )
    assert (found["kind"], found["subject"], found["cost_ns"]) == ("hang", "rank 37", NOW - SINCE)
    assert (found["function"], found["file"], found["line"]) == ("fetch", "/src/app.c", 40)


def test_status_says_whom_ranks_wait_for(generate, kymo):
    run = generate(lock_behind_collective(64).close())
    rows = json.loads(kymo("status", run.folder, "--format", "json").stdout)
    assert {row["waits_for"] for row in rows if row["rank"] != 37} == {"rank 37"}
    assert "hang: rank 37" in kymo("status", run.folder).stdout


def test_ring_of_receives_is_told_briefly(verdict):
    job = StuckJob(1000)
    for number, rank in enumerate(job.ranks):
        job.receives(rank, (number + 1) % 1000)
    found = verdict(job)
    assert (found["kind"], found["subject"]) == ("deadlock", "ranks 0-999")
    assert found["message"].startswith(
        "Ranks 0-999 wait for each other. Rank 0 is in exchange (app.c:20), waiting in MPI_Recv for a message from "
        "rank 1 with tag 7. Rank 1 is in"
    )
    assert "through 995 more. Rank 997" in found["message"] and "from rank 0 with tag 7" in found["message"]


def test_victims_are_not_in_the_cycle(verdict):
    job = StuckJob(6)
    job.receives(job.ranks[2], 4)
    job.waits(job.ranks[4], "MPI_Ssend", (SENDS, 2, 8))
    job.in_collective([job.ranks[number] for number in (0, 1, 3, 5)], "MPI_Barrier", 10)
    found = verdict(job)
    assert (found["kind"], found["subject"]) == ("deadlock", "ranks 2,4")
    assert "in MPI_Ssend for rank 2 to receive its message with tag 8" in found["message"]
    assert "6 threads" in found["message"]


@pytest.mark.parametrize(("third", "kind", "subject"), [("computes", "hang", "rank 2"), ("waits", "deadlock", None)])
def test_cycle_through_a_wildcard_needs_all_its_senders(verdict, third, kind, subject):
    job = StuckJob(3)
    job.receives(job.ranks[0], ANY, ANY)
    job.receives(job.ranks[1], 0)
    job.computes(job.ranks[2], "solve") if third == "computes" else job.receives(job.ranks[2], 0)
    found = verdict(job)
    assert (found["kind"], found["subject"]) == (kind, subject or "ranks 0-1")


@pytest.mark.parametrize(("call", "flags", "kind"), [("MPI_Waitany", ["any"], "hang"), ("MPI_Waitall", [], "deadlock")])
def test_any_or_all_of_the_requests(verdict, call, flags, kind):
    job = StuckJob(3)
    job.waits(job.ranks[0], call, (RECEIVES, 1, 7, 1 << 40), (RECEIVES, 2, 7, 2 << 40), flags=flags)
    job.receives(job.ranks[1], 0)
    job.computes(job.ranks[2], "solve")
    assert verdict(job)["kind"] == kind


def test_requests_that_are_complete_make_no_cycle(verdict):
    job = StuckJob(3)
    first, second, late = job.ranks
    up, down, missing = 1 << 40, 2 << 40, 3 << 40
    job.waits(first, "MPI_Waitall", (RECEIVES, 1, 5, down + 4), (SENDS, 1, 5, up + 4))
    job.waits(second, "MPI_Waitall", (RECEIVES, 0, 5, up + 3), (SENDS, 0, 5, down + 3), (RECEIVES, 2, 5, missing))
    job.has_sent(first, up + 4)
    job.has_sent(first, down + 3 + RECEIVED)
    job.has_sent(second, down + 3)
    job.computes(late, "solve")
    found = verdict(job)
    assert (found["kind"], found["subject"], found["function"]) == ("hang", "rank 2", "solve")


def test_message_in_flight_is_no_deadlock(verdict):
    job = StuckJob(2)
    job.waits(job.ranks[0], "MPI_Send", (SENDS, 1, 7))
    job.receives(job.ranks[1], 0, ANY)
    found = verdict(job)
    assert found["kind"] == "hang" and "yet it does not end" in found["message"]


@pytest.mark.parametrize(
    ("odd", "words"),
    [
        ("MPI_Barrier", "no. 10 of MPI_COMM_WORLD: rank 2 called MPI_Barrier in step (app.c:20), but ranks 0-1,3 "),
        (("MPI_Reduce", 1, 4), "rank 2 called MPI_Reduce with the root 1 in step (app.c:20), but ranks 0-1,3 "),
        (("MPI_Reduce", 0, 5), "rank 2 called MPI_Reduce with the count 5"),
        ("MPI_Finalize", "Rank 2 never entered MPI_Reduce no. 10, and went on to MPI_Finalize"),
    ],
)
def test_mismatched_collective(verdict, odd, words):
    job = StuckJob(4)
    job.in_collective([job.ranks[number] for number in (0, 1, 3)], ("MPI_Reduce", 0, 4), 10)
    job.in_collective([job.ranks[2]], odd, 10)
    found = verdict(job)
    assert (found["kind"], found["subject"]) == ("deadlock", "rank 2") and words in found["message"]


def test_collectives_of_two_communicators_in_opposite_orders(verdict):
    job = StuckJob(2)
    for rank, (first, second) in zip(job.ranks, [(5, 6), (6, 5)]):
        job.in_collective([rank], "MPI_Barrier", 1, group=first)
        job.enters(rank, 0, group=second)
    found = verdict(job)
    assert found["kind"] == "deadlock"
    assert "in MPI_Barrier no. 1 of communicator 5, which rank 1 never entered" in found["message"]


def test_peer_is_a_rank_of_its_communicator(verdict):
    job = StuckJob(4)
    for index, number in enumerate([3, 1]):
        job.enters(job.ranks[number], 0, group=5, index=index, size=2)
    job.waits(job.ranks[1], "MPI_Recv", (RECEIVES, 0, 7, 0, 5))
    for number in (0, 2, 3):
        job.computes(job.ranks[number], "solve")
    assert verdict(job)["subject"] == "rank 3"


@pytest.mark.parametrize("waits_in", ["collective", "receive"])
def test_rank_that_has_gone(verdict, waits_in):
    job = StuckJob(2)
    job.has_gone(job.ranks[1], "ENDING_EXITED", 0)
    job.in_collective(job.ranks[:1], "MPI_Barrier", 10) if waits_in == "collective" else job.receives(job.ranks[0], 1)
    found = verdict(job)
    assert (found["kind"], found["subject"]) == ("hang", "rank 1") and "Rank 1 has ended (exit 0)" in found["message"]


def test_rank_that_has_finalized(verdict):
    job = StuckJob(2)
    job.receives(job.ranks[0], 1)
    job.enters(job.ranks[1], 10, ["MPI_Finalize"])
    job.computes(job.ranks[1], "plot")
    assert "Rank 1 has finalized MPI" in verdict(job)["message"]


@pytest.mark.parametrize("behind", [0, 2])
def test_queued_collectives_are_compared_by_their_counts(verdict, behind):
    job = StuckJob(3)
    for number, rank in enumerate(job.ranks):
        entered = 50 - behind * (number == 1)
        job.enters(rank, entered, ["ncclAllReduce"] * 3, group=5, flags=QUEUES, since_ns=clock(SINCE))
        job.computes(rank, "load" if number == 1 else "synchronize", completed=None)
    found = verdict(job)
    expected = "Rank 1 never entered ncclAllReduce no. 49 of communicator 5, where the other 2 wait on the GPU."
    assert found["message"].startswith(expected) if behind else not found


def test_ranks_that_still_communicate_are_not_stuck(verdict):
    job = StuckJob(3)
    job.in_collective(job.ranks[:1], "MPI_Finalize", 10)
    job.computes(job.ranks[1], "solve", completed=NOW - S // 10)
    job.receives(job.ranks[2], 1, since=NOW - 2 * S)
    assert not verdict(job)


def test_listener_beside_a_computation_is_not_stuck(verdict):
    job = StuckJob(2)
    for rank in job.ranks:
        job.computes(rank, "solve")
        job.receives(rank.process.thread("listener"), ANY)
    assert not verdict(job)


def test_heartbeat_hides_no_deadlock(verdict):
    job = StuckJob(2)
    for number, rank in enumerate(job.ranks):
        job.receives(rank, 1 - number)
        job.computes(rank.process.thread("heartbeat"), "beat", completed=NOW - 1)
    assert verdict(job)["kind"] == "deadlock"


@pytest.mark.parametrize(("longest", "is_stuck"), [(26 * S, True), (27 * S, False)])
def test_wait_must_be_well_beyond_the_usual(verdict, longest, is_stuck):
    job = StuckJob(2)
    job.in_collective(job.ranks[:1], "MPI_Barrier", 10)
    job.computes(job.ranks[1], "solve")
    job.last.publish(job.ranks[0].process, kind=LONGEST_WAIT, number=longest)
    assert bool(verdict(job)) == is_stuck


def test_job_that_ended_by_itself_was_not_stuck(verdict):
    job = StuckJob(2, cancelled=False)
    job.waits(job.ranks[0], "MPI_Barrier", (JOINS, ANY, 0, 10))
    job.computes(job.ranks[1], "solve")
    assert not verdict(job)


def test_cycle_of_a_lock_a_join_and_the_gil(verdict):
    job, main, worker, logger = threads("worker", "logger")
    job.sleeps(main, "join", "pthread_join", "stop", waits_for=[worker])
    job.sleeps(worker, "mutex", "pthread_mutex_lock", object="log_lock", waits_for=[logger])
    job.sleeps(logger, "gil", "take_gil", "log", object="the GIL", waits_for=[main])
    assert verdict(job)["message"] == (
        "3 threads wait for each other. The main thread is in stop (app.c:40), waiting for thread 'worker' to end. "
        "Thread 'worker' is in work (app.c:40), waiting for log_lock, which thread 'logger' holds. Thread 'logger' is "
        "in log (app.c:40), waiting for the GIL, which the main thread holds. 3 threads have been stuck for 80.0 s."
    )


def test_lock_of_a_thread_that_has_ended(verdict):
    job, main, worker = threads("worker")
    job.sleeps(main, "mutex", "pthread_mutex_lock", object="log_lock", ended=[worker])
    assert "for log_lock, which thread 101 held when it ended" in verdict(job)["message"]


def test_openmp_barrier(verdict):
    job, main, *workers = threads("app", "app")
    for thread in (main, workers[0]):
        job.sleeps(thread, "omp_barrier", "omp barrier", waits_for=[workers[1]])
    job.computes(workers[1], "search", completed=None)
    found = verdict(job)
    assert "at an OpenMP barrier, which thread 102 has not reached" in found["message"]
    assert (found["kind"], found["function"]) == ("hang", "search")


def test_child_that_fills_a_pipe_which_its_parent_does_not_read(verdict):
    job, main, heartbeat = threads("heartbeat")
    child = job.timeline.process("gzip")
    job.sleeps(main, "child", "waitpid", waits_for=[child])
    job.sleeps(heartbeat, "sleep", "nanosleep", flags=["timeout"])
    job.sleeps(child.main, "pipe_write", "write", object="pipe:[5]", waits_for=[main.process])
    found = verdict(job)
    assert found["kind"] == "deadlock" and "a full pipe, which process 100 (app) does not read" in found["message"]


@pytest.mark.parametrize(
    ("kind", "call", "more", "is_stuck"),
    [
        ("sleep", "nanosleep", {"flags": ["timeout"]}, False),
        ("outside", "accept", {"flags": ["input"]}, False),
        ("socket_read", "recv", {"object": "socket:[5]"}, False),
        ("pipe_read", "read", {"object": "pipe:[5]"}, False),
        ("condition", "pthread_cond_timedwait", {"flags": ["timeout"]}, False),
        ("condition", "pthread_cond_wait", {}, True),
        ("storage", "read", {"object": "/nfs/x"}, True),
    ],
)
def test_join_is_a_hang_only_if_nothing_can_end_it(verdict, kind, call, more, is_stuck):
    job, main, worker = threads("worker")
    job.sleeps(main, "join", "pthread_join", waits_for=[worker])
    job.sleeps(worker, kind, call, **more)
    assert bool(verdict(job)) == is_stuck


def test_shell_pipeline_and_pool_around_a_long_computation(verdict):
    job, main, worker, idle = threads("worker", "idle")
    shell, feeder, logger = (job.timeline.process(name) for name in ("sh", "cat", "tee"))
    job.sleeps(shell.main, "child", "waitpid", waits_for=[feeder, main.process, logger], flags=["any"])
    job.sleeps(feeder.main, "pipe_write", "write", waits_for=[main.process])
    job.sleeps(logger.main, "pipe_read", "read", waits_for=[main.process])
    job.sleeps(main, "join", "pthread_join", waits_for=[worker])
    job.sleeps(idle, "condition", "pthread_cond_wait")
    job.computes(worker, "solve", completed=None)
    assert not verdict(job)


def test_followers_of_an_idle_server(verdict):
    job, main, follower = threads("follower")
    job.sleeps(main, "outside", "accept", flags=["input"])
    job.sleeps(follower, "mutex", "pthread_mutex_lock", object="accept_lock", waits_for=[main])
    assert not verdict(job)


@pytest.mark.parametrize("main_needs_lock", [False, True])
def test_a_lock_whose_holder_awaits_a_request(verdict, main_needs_lock):
    job, main, leader, follower = threads("leader", "follower")
    job.sleeps(leader, "socket_read", "recv")
    job.sleeps(follower, "mutex", "pthread_mutex_lock", object="socket_lock", waits_for=[leader])
    if main_needs_lock:
        job.sleeps(main, "mutex", "pthread_mutex_lock", object="socket_lock", waits_for=[leader])
    else:
        job.sleeps(main, "join", "pthread_join", waits_for=[leader])
    assert bool(verdict(job)) == main_needs_lock


@pytest.mark.parametrize("one_computes", [False, True])
def test_calls_that_were_open_at_the_attach(verdict, one_computes):
    job = StuckJob(3)
    unseen = (RECEIVES, ANY, -2)
    for rank in job.ranks[:2]:
        job.waits(rank, "MPI_Barrier", unseen)
    if one_computes:
        job.computes(job.ranks[2], "solve")
    else:
        job.waits(job.ranks[2], "MPI_Recv", unseen)
    found = verdict(job)
    assert found["kind"] == "hang" and "since before kymo attached" in found["message"]
    assert ("Every rank waits." in found["message"]) != one_computes
    assert found["function"] == ("solve" if one_computes else "exchange")


@pytest.mark.parametrize(("end", "status", "kind"), [(50 * S, 0, "stall"), (30 * S, 1, "stall"), (99 * S, 1, "hang")])
def test_verdict_of_a_job_that_went_on(verdict, end, status, kind):
    job = StuckJob(1, cancelled=False)
    job.computes(job.ranks[0], "solve")
    job.ranks[0].process.fields.update(ending=Word("ENDING_EXITED"), status=status)
    stall = {"kind": 1, "subject": "rank 0", "message": "It slept.", "advice": "Wake it.", "function": "solve"}
    job.ranks[0].catalog.add("stall", start_ns=clock(SINCE), end_ns=clock(end), **stall)
    found = verdict(job)
    assert (found["kind"], found["cost_ns"]) == (kind, end - SINCE) and found["message"].endswith("It slept.")


@pytest.mark.parametrize(
    ("call", "pipe", "kind"), [("read", "pipe:[5]", "hang"), ("poll", "pipe:[5]", None), ("read", "/run/orders", None)]
)
def test_pipe_that_only_its_reader_could_write(verdict, call, pipe, kind):
    job, main = threads()
    job.sleeps(main, "pipe_read", call, object=pipe, waits_for=[main.process])
    found = verdict(job)
    assert (found and found["kind"]) == kind
    assert not found or "Only its own process has that pipe open for writing." in found["message"]


@pytest.mark.parametrize(("call", "is_stuck"), [("Event.wait", False), ("Condition.wait", True)])
def test_idle_pool_whose_main_thread_awaits_a_signal(verdict, call, is_stuck):
    job, main, worker = threads("worker")
    job.sleeps(main, "condition", call, "serve")
    job.sleeps(worker, "condition", "Condition.wait")
    assert bool(verdict(job)) == is_stuck
