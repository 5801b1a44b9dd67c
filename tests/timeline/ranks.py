"""The verbs of MPI, with the arguments that sources/mpi/transfers.c gives its slices. Ranks spin while they wait."""

from collections import Counter
from contextlib import contextmanager
from typing import NamedTuple, Optional

from .catalog import Frame, TimelineError, Word, repeating
from .threads import Thread

FROM_ROOT = {"MPI_Bcast", "MPI_Scatter", "MPI_Scatterv"}
TO_ROOT = {"MPI_Reduce", "MPI_Gather", "MPI_Gatherv"}


def mpi_function(name):
    return Frame(name, "/usr/lib/libmpi.so", source="mpi")


class Message:
    def __init__(self, identity, source, target, tag):
        self.identity, self.source, self.target, self.tag = identity, source, target, tag
        self.size, self.sent_ns, self.received_ns = None, None, None

    def __str__(self):
        return f"the message from rank {self.source} to rank {self.target} with tag {self.tag}"


class Request(NamedTuple):
    message: Message
    posted_ns: Optional[int] = None  # of a receive


class Messages:
    """Sends and receives match in their order, by ranks and tag, within one repetition."""

    def __init__(self, timeline):
        self.timeline, self.counts, self.by_key = timeline, Counter(), {}

    def next(self, end, source, target, tag):
        channel = (self.timeline.repetition, source, target, tag)
        self.counts[end, channel] += 1
        key = (channel, self.counts[end, channel])
        if key not in self.by_key:
            self.by_key[key] = Message(repeating(self.timeline.identity(key)), source, target, tag)
        return self.by_key[key]

    def check(self):
        for message in self.by_key.values():
            if message.sent_ns is None or message.received_ns is None:
                raise TimelineError(f"{message} is never {'sent' if message.sent_ns is None else 'received'}")
            if message.received_ns < message.sent_ns:
                raise TimelineError(
                    f"{message} arrives at {message.received_ns} ns, but leaves at {message.sent_ns} ns"
                )


class Rank(Thread):
    """The main thread of a rank."""

    @property
    def rank(self):
        return self.process.fields["rank"]

    @contextmanager
    def mpi_call(self, name, ns, arguments=()):
        """Its site is the stack of the open scopes."""
        frame = mpi_function(name)
        with self.slice(frame, arguments) as closing:
            self.work(ns, frame)
            closing += [("site", "KEY", self.stack())] if self.frames else []
            yield closing

    def start_send(self, target, size, tag):
        message = self.timeline.messages.next("send", self.rank, target.rank, tag)
        message.size, message.sent_ns = size, self.now
        return message, [("peer", "INT", target.rank), ("tag", "INT", tag), ("message", "LINK_FROM", message.identity)]

    def send(self, target, ns, size=8, tag=0):
        """If the receive is posted before it ends, it has waited for that."""
        message, arguments = self.start_send(target, size, tag)
        with self.mpi_call("MPI_Send", ns, arguments) as closing:
            closing += [("sent_bytes", "AMOUNT", size), ("completes", "KEY", message.identity)]

    def isend(self, target, ns=0, size=8, tag=0):
        message, arguments = self.start_send(target, size, tag)
        with self.mpi_call("MPI_Isend", ns, arguments) as closing:
            closing.append(("sent_bytes", "AMOUNT", size))
        return Request(message)

    def irecv(self, source, ns=0, tag=0):
        request = Request(self.timeline.messages.next("receive", source.rank, self.rank, tag), self.now)
        with self.mpi_call("MPI_Irecv", ns):
            return request

    def recv(self, source, ns, tag=0):
        """Waits for the send, which must have been told, and then takes `ns`."""
        message = self.timeline.messages.next("receive", source.rank, self.rank, tag)
        self.wait(Request(message, self.now), ns, call="MPI_Recv")

    def wait(self, request, *more, **options):
        """For a request this is MPI_Wait, as complete() has it. Anything else is a thread's wait."""
        (self.complete if isinstance(request, Request) else super().wait)(request, *more, **options)

    def poll(self, request, ns, polls=100):
        """Spins in so many failed calls of MPI_Test until the message is sent. The one that succeeds takes `ns`."""
        self.check(request.message.sent_ns is not None, f"{request.message} has not been sent")
        frame, spin_ns = mpi_function("MPI_Test"), max(request.message.sent_ns - self.now, 0)
        self.work(spin_ns, frame)
        site = {"function": self.catalog.function(frame), "stack": self.stack()}
        self.process.tally("CALLS", {"CALLS_COUNT": polls, "CALLS_TIME": spin_ns}, **site)
        self.complete(request, ns, call="MPI_Test", polled_ns=spin_ns)

    def complete(self, request, ns, call="MPI_Wait", polled_ns=0):
        """For a receive this is like recv(), and for a send like send()."""
        message, polled = request.message, [("polled_ns", "KEY", polled_ns)] if polled_ns else []
        if request.posted_ns is None:
            with self.mpi_call(call, ns) as closing:
                closing += [*polled, ("completes", "KEY", message.identity)]
            return
        self.check(message.sent_ns is not None, f"{message} has not been sent; tell the sender's part first")
        with self.mpi_call(call, max(message.sent_ns - self.now, 0) + ns) as closing:
            closing += [*polled, ("peer", "INT", message.source), ("tag", "INT", message.tag)]
            closing.append(("received_bytes", "AMOUNT", message.size))
            if call != "MPI_Recv":
                closing.append(("posted_ns", "KEY", self.now - request.posted_ns))
            closing.append(("message", "LINK_TO", message.identity))
        message.received_ns = self.now


class Ranks(list):
    """A communicator. Its collectives begin at each member's `now`; a slice of it is a smaller one."""

    def __getitem__(self, index):
        found = super().__getitem__(index)
        return Ranks(found) if isinstance(index, slice) else found

    def collective(self, name, ns, size=0, root=None):
        """Each member waits for those that it needs, and then takes `ns`."""
        timeline = self[0].timeline
        if (root in self) != (name in FROM_ROOT | TO_ROOT):
            raise TimelineError(f"{name} takes no root" if root in self else f"{name} needs one of its ranks as root")
        identity, last_ns = (
            repeating(timeline.identity("collective", self[0], len(self[0].events))),
            max(r.now for r in self),
        )
        root_ns = root.now if root else 0
        for rank in self:
            if name in FROM_ROOT:
                pattern, needs_ns = "AS_ROOT" if rank is root else "NEEDS_ROOT", root_ns
            elif name in TO_ROOT:
                pattern, needs_ns = ("LOOSE", last_ns) if rank is root else ("TO_ROOT", 0)
            else:
                pattern, needs_ns = {"MPI_Init": "OF_INIT", "MPI_Finalize": "OF_FINALIZE"}.get(name, "OF_ALL"), last_ns
            arguments = [("members", "INT", len(self)), ("pattern", "KEY", Word(f"COLLECTIVE_{pattern}"))]
            arguments.append(("collective", "KEY", identity))
            sends, receives = name not in FROM_ROOT or rank is root, name not in TO_ROOT or rank is root
            with rank.mpi_call(name, max(needs_ns - rank.now, 0) + ns, arguments) as closing:
                closing += [("sent_bytes", "AMOUNT", size)] if size and sends else []
                closing += [("received_bytes", "AMOUNT", size)] if size and receives and pattern != "AS_ROOT" else []
                closing.append(("completes", "KEY", identity))

    def barrier(self, ns):
        self.collective("MPI_Barrier", ns)

    def init(self, ns):
        self.collective("MPI_Init", ns)

    def finalize(self, ns):
        self.collective("MPI_Finalize", ns)
