"""The last snapshot of a job that is stuck, with what MPI and the like publish; see capture/snapshot/sources.h.

job = StuckJob(4)
job.in_collective(job.ranks[:3], "MPI_Allreduce", 10)
job.computes(job.ranks[3], "solve")
run = generate(job.close())
"""

from collections import defaultdict

from .catalog import Word, clock, line
from .ranks import mpi_function
from .runs import Timeline
from .snapshots import Snapshot
from .threads import S

CALLER, NEED, MESSAGE, GROUP, COLLECTIVE, GONE, LONGEST_WAIT = range(1, 8)
RECEIVES, SENDS, JOINS = range(3)
QUEUES, IS_WORLD = 1, 4
WORLD, ANY, RECEIVED = 1, -1, 1 << 63
SINCE, NOW = 20 * S, 100 * S
MAIN = line("main", "/src/app.c", 9)


def unsigned(number):
    return number % (1 << 64)


class StuckJob:
    """All waits begin at SINCE, and the job is cancelled at NOW. Every rank has entered `entered` collectives."""

    def __init__(self, count, nodes=1, entered=9, cancelled=True):
        self.timeline = Timeline()
        for _ in range(nodes):
            self.timeline.node()
        self.ranks = list(self.timeline.ranks(count)) if count else []
        self.last = Snapshot(self.timeline, NOW, cancelled=cancelled)
        self.groups = defaultdict(dict)
        for rank in self.ranks:
            self.enters(rank, entered)

    def enters(self, rank, number, recent=(), group=WORLD, index=None, size=None, **fields):
        """`recent` has the last collectives, each a name, or a name, a root and a count."""
        process = rank.process.fields
        self.groups[rank][group] = (
            {
                "group": group,
                "text": "MPI_COMM_WORLD" if group == WORLD else f"communicator {group}",
                "flags": IS_WORLD if group == WORLD else 0,
                "peer": process["rank"] if index is None else index,
                "tag": size or process["ranks"],
                "number": number,
                **fields,
            },
            [(call, ANY, 0) if isinstance(call, str) else call for call in recent],
        )

    def caller(self, thread, completed=SINCE):
        self.last.publish(thread, kind=CALLER, since_ns=clock(completed))

    def waits(self, thread, call, *needs, site="exchange", flags=(), since=SINCE):
        """A need has a kind, a peer, a tag, and maybe a number and a group."""
        frames = [MAIN, line(site, "/src/app.c", 20), mpi_function(call)]
        self.last.spins(thread, "collective" if needs[0][0] == JOINS else "mpi", call, since, frames, flags=flags)
        self.caller(thread, since)
        for kind, peer, tag, *rest in needs:
            number, group = [*rest, *[0, WORLD][len(rest) :]]
            fields = {"flags": kind, "peer": unsigned(peer), "tag": unsigned(tag), "number": number, "group": group}
            self.last.publish(thread, kind=NEED, **fields)

    def receives(self, rank, peer, tag=7, **more):
        self.waits(rank, "MPI_Recv", (RECEIVES, peer, tag), **more)

    def in_collective(self, ranks, call, number, group=WORLD, **place):
        for rank in ranks:
            self.enters(rank, number, [call], group, **place)
            name = call if isinstance(call, str) else call[0]
            self.waits(rank, name, (JOINS, ANY, 0, number, group), site="step")

    def computes(self, thread, function, completed=SINCE):
        self.last.runs(thread, MAIN, line(function, "/src/app.c", 30))
        if completed:
            self.caller(thread, completed)

    def sleeps(self, thread, kind, call, function="work", **more):
        self.last.sleeps(thread, kind, call, SINCE, [MAIN, line(function, "/src/app.c", 40)], **more)

    def has_sent(self, rank, message):
        self.last.publish(rank.process, kind=MESSAGE, number=message)

    def has_gone(self, rank, ending, status):
        del self.groups[rank]
        process = rank.process.fields
        fields = {"peer": process["rank"], "tag": process["ranks"], "flags": Word(ending), "number": status}
        self.last.publish(rank.process, kind=GONE, **fields)

    def close(self):
        for rank, groups in self.groups.items():
            for fields, recent in groups.values():
                self.last.publish(rank if fields["flags"] & QUEUES else rank.process, kind=GROUP, **fields)
                for number, (name, root, count) in enumerate(recent, fields["number"] - len(recent) + 1):
                    call = {"name": name, "peer": unsigned(root), "tag": count, "number": number}
                    self.last.publish(rank.process, kind=COLLECTIVE, group=fields["group"], **call)
        return self.timeline
