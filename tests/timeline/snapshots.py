"""The last snapshot of a run, as capture/snapshot/snapshot.h has it.

    last = Snapshot(timeline, 60 * S, cancelled=True)
    last.sleeps(main, "mutex", "pthread_mutex_lock", since=2 * S, object="cache_lock", waits_for=[worker])
    last.runs(worker, "main", "load")

Threads that are not told of are not in it.
"""

from .catalog import Frame, Word, as_frame, clock, libc, line
from .runs import Timeline
from .threads import S, Thread

MPI_LIBRARY = "/usr/lib/libmpi.so.40"
FLAGS = {"any": 1, "timeout": 2, "input": 4, "progressed": 8}
ROLES = {"join": "ENDING", "child": "ENDING", "barrier": "ABSENT", "omp_barrier": "ABSENT", "collective": "ABSENT"}
ROLES |= dict.fromkeys(["pipe_read", "pipe_write", "mpi"], "PEER")


class Snapshot:
    def __init__(self, timeline, ns, cancelled=False):
        self.ns = ns
        kind = Word("SNAPSHOT_CANCELLED" if cancelled else "SNAPSHOT_LAST")
        for node in timeline.nodes:
            node.catalog.add("snapshot", kind=kind, ns=clock(ns), calendar_ns=clock(ns))

    def state(self, thread, activity, frames, kind="unknown", since=None, waits_for=(), flags=(), ended=(), **fields):
        """`waits_for` has threads, processes and ranges of ranks; those in `ended` have gone. `flags` are of FLAGS,
        and `fields` those of a state's item, such as call, object and address."""
        thread.skip_to(max(thread.now, self.ns))
        process = thread.process.fields
        state = thread.catalog.add(
            "state",
            **{name: thread.fields[name] for name in ("pid", "tid", "name")},
            **{name: process.get(name, 0) for name in ("rank", "ranks")},
            track=thread.id,
            program=process["name"],
            activity=Word(f"THREAD_{activity.upper()}"),
            flags=sum(FLAGS[flag] for flag in flags),
            kind=Word(f"WAIT_{kind.upper()}"),
            since_ns=0 if since is None else clock(since),
            progress_ns=clock(self.ns if since is None else since),
            stack=thread.catalog.stack(map(as_frame, frames)),
            **fields,
        )
        for target in [*waits_for, *ended]:
            if isinstance(target, range):
                who = {"first_rank": target.start, "rank_count": len(target)}
            else:
                who = {"pid": target.fields["pid"], "tid": target.fields["tid"] if isinstance(target, Thread) else 0}
            role = Word(f"TARGET_{ROLES.get(kind, 'HOLDER')}")
            thread.catalog.add("target", state=state, role=role, has_ended=target in ended, **who)

    def runs(self, thread, *frames):
        self.state(thread, "running", frames, flags=["progressed"])

    def sleeps(self, thread, kind, call, since, frames=("main",), **more):
        """In a call of libc, below `frames`."""
        self.state(thread, "sleeping", [*frames, libc(call)], kind, since, call=call, **more)

    def spins(self, thread, kind, call, since, frames, **more):
        self.state(thread, "running", frames, kind, since, call=call, **more)

    def publish(self, track, **fields):
        """A struct source_state of a thread, or of a process."""
        track.catalog.add("published", pid=track.fields["pid"], tid=track.fields.get("tid", 0), **fields)


def stuck_job(nodes=2, ranks=8, odd=5):
    """One rank waits for a lock, and the others poll for it in different depths of MPI."""
    timeline = Timeline()
    for _ in range(nodes):
        timeline.node()
    members = timeline.ranks(ranks)
    last = Snapshot(timeline, 60 * S, cancelled=True)
    for number, rank in enumerate(members):
        last.sleeps(rank.process.thread("progress"), "unknown", "epoll_wait", 1 * S, ["progress_engine"])
        if number != odd:
            polling = [Frame("PMPI_Allreduce", MPI_LIBRARY), *[Frame("opal_progress", MPI_LIBRARY)] * (number % 3)]
            frames = ["main", line("step", "solver.c", 40), *polling, *[libc("sched_yield")] * (number % 2)]
            last.spins(rank, "collective", "MPI_Allreduce", 20 * S, frames, waits_for=[range(odd, odd + 1)])
            continue
        prefetch = rank.process.thread("prefetch")
        frames = ["main", line("load_shard", "/src/loader.c", 88)]
        last.sleeps(rank, "mutex", "pthread_mutex_lock", 15 * S, frames, object="cache_lock", waits_for=[prefetch])
        last.sleeps(prefetch, "storage", "read", 10 * S, ["prefetch"], object="/data/x")
    return timeline
