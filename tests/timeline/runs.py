"""The run as a whole: its nodes, processes and devices, repetition, and where its chunks are cut."""

import random
import subprocess
from collections import defaultdict
from contextlib import contextmanager

from .catalog import ONCE, Catalog, Frame, Repetition, TimelineError, Track, Word, as_frame, clock, text_line
from .ranks import Messages, Rank, Ranks
from .threads import MS, S, Thread

FIRST_PID = 100
FILE_SIZE_LIMITS = [256, 4 << 10, 64 << 10, 1 << 20, 16 << 20]
MARK_PERIOD_NS = 500 * MS  # as the recorder's


class Queue(Track):
    """Runs its work in order; see Thread.launch."""

    api = "cuda"

    def __init__(self, process, name, device):
        pid = process.fields["pid"]
        super().__init__(process.node, process, "QUEUE", name, process.start, command=device, api=self.api, pid=pid)
        self.now, self.last_work = process.start, 0
        process.queues.append(self)

    def api_call(self, name):
        return Frame(name, "/usr/lib/libcuda.so.1", source=self.api)


class Process(Track):
    """It ends with the last of its threads and queues. `main` is its first thread."""

    def __init__(self, node, name, start, main_type=Thread, **fields):
        super().__init__(node, node, "PROCESS", name, start, pid=node.new_pid(), command=name, **fields)
        self.threads, self.queues, self.file_times = [], [], defaultdict(list)
        self.main = main_type(self, name, start)

    def thread(self, name, start=None):
        return Thread(self, name, self.start if start is None else start)

    def queue(self, name="stream 1", device="GPU 0", address=None):
        queue = Queue(self, name, f"{device} ({address})" if address else device)
        queue.fields["device_id"] = address or 0
        return queue

    def unsliced(self, frame, calls, ns):
        """Calls of a hooked function that are counted, but not on the timeline."""
        self.tally("CALLS", {"CALLS_COUNT": calls, "CALLS_TIME": ns}, function=self.catalog.function(frame))

    def file_totals(self, call, path, ns, size, during, frames, calls=1):
        """Adds opens, reads or writes to the totals alone. They take `ns` and `size` in all, between two times."""
        file, site = {
            "open": ({"FILE_OPENS": calls, "FILE_METADATA_TIME": ns}, {}),
            "read": (
                {"FILE_READS": calls, "FILE_READ_BYTES": size, "FILE_READ_TIME": ns, "FILE_READ_EXTENT": size},
                {"SITE_READ_BYTES": size},
            ),
            "write": (
                {"FILE_WRITES": calls, "FILE_WRITTEN_BYTES": size, "FILE_WRITE_TIME": ns},
                {"SITE_WRITTEN_BYTES": size},
            ),
        }[call]
        if size:
            file[f"FILE_SIZES + {sum(size // calls >= limit for limit in FILE_SIZE_LIMITS)}"] = calls
        stack, repetition = self.catalog.stack(map(as_frame, frames)), self.timeline.repetition
        self.tally("IO_SITE", {"SITE_CALLS": calls, "SITE_TIME": ns, **site}, stack=stack)
        fields = self.total("file", {"path": path, "mount": "/", "file_system": "ext4"}, file)
        fields.setdefault("stack", stack)
        period = "FILE_METADATA_PERIOD" if call == "open" else "FILE_TRANSFER_PERIOD"
        times = [*self.file_times[path, period], during[0], during[1] + (repetition.count - 1) * repetition.period_ns]
        self.file_times[path, period] = [min(times), max(times)]
        fields.update({f"{period} + 0": clock(min(times)), f"{period} + 1": clock(max(times))})

    def last_ns(self):
        return max(super().last_ns(), *(track.last_ns() for track in self.threads + self.queues))


class Node(Track):
    """Its clock is ahead of the timeline by `skew` ns, and gains `drift_ppm`.

    `facts` are those of capture/facts.h, and `settings` those that it was recorded with. With a
    `detail_budget` in bytes, the writer thins its events.
    """

    def __init__(self, timeline, name, skew, drift_ppm):
        self.timeline, self.catalog, self.tracks, self.last_pid = timeline, Catalog(), [], FIRST_PID - 1
        super().__init__(self, None, "SYSTEM", name)
        self.clock = {"skew_ns": skew, "drift_ppm": drift_ppm}
        self.facts = {"start_ns": clock(0), "calendar_ns": clock(0)}
        self.settings = {}
        self.detail_budget = 0
        if timeline.sampling_period_ns:
            self.facts["sampling_hz"] = S // timeline.sampling_period_ns

    def new_pid(self):
        self.last_pid += 1
        return self.last_pid

    def process(self, name="app", start=0):
        return Process(self, name, start)

    def close_tracks(self):
        """Gives the end of the last."""
        for track in self.tracks[1:]:
            track.fields["end_ns"] = clock(track.last_ns())
            if isinstance(track, Thread):
                track.check(not track.frames, "the run is written while a function is open")
            elif isinstance(track, Process):
                track.fields["user_ns"] = sum(thread.fields["user_ns"] for thread in track.threads)
        return max(track.last_ns() for track in self.tracks)

    def lines(self, marks, cut, summary_only):
        end_ns = self.close_tracks()
        yield text_line(
            "capture",
            {
                "host": self.name,
                "end_ns": end_ns,
                "summary_only": summary_only,
                **self.clock,
                "detail_bytes": self.detail_budget,
            },
        )
        settings = {**self.settings, "summary-only": "true"} if summary_only else self.settings
        listed = "".join(f"{name} = {value}\n" for name, value in settings.items())
        for name, value in {"settings": listed, **self.facts}.items():
            yield text_line("fact", {"name": name, "text" if type(value) is str else "value": value})
        yield from self.catalog.lines()
        for track in self.tracks:
            yield from track.event_lines(cut)
            if isinstance(track, Thread):
                yield text_line("event", {"track": track.id, "ns": track.last_ns(), "kind": Word("EVENT_CLOSE")})
        yield from (text_line("mark", {"ns": ns}) for ns in sorted(marks(end_ns)) if ns <= end_ns)
        yield "write"


class Timeline:
    """Without a sampling period it has neither samples nor blocked time."""

    def __init__(self, sampling_period=1 * MS):
        self.sampling_period_ns, self.nodes, self.identities = sampling_period, [], {}
        self.repetition, self.repetitions, self.moved = ONCE, 0, {}
        self.messages = Messages(self)

    def identity(self, *key):
        """A number for a message, a lock or the like. The lower half is left for counting repetitions."""
        return self.identities.setdefault(key, len(self.identities) + 1 << 32)

    def node(self, name=None, skew=0, drift_ppm=0):
        self.nodes.append(Node(self, name or f"node{len(self.nodes):05}", skew, drift_ppm))
        return self.nodes[-1]

    def process(self, name="app", start=0):
        """One on the first node."""
        return (self.nodes[0] if self.nodes else self.node()).process(name, start)

    def ranks(self, count, name="app"):
        """The ranks of a job, shared evenly among the nodes so far."""
        nodes = self.nodes or [self.node()]
        return Ranks(
            Process(nodes[rank * len(nodes) // count], name, 0, Rank, rank=rank, ranks=count).main
            for rank in range(count)
        )

    @contextmanager
    def repeat(self, count, every):
        """What is told inside happens `count` times, `every` ns apart, and those who took part go on from the end of
        the last time. Python sees it only once, so runs of millions of events are quick to make."""
        if self.repetition is not ONCE or count < 1:
            raise TimelineError("repetitions cannot nest, and need a count of at least 1")
        self.repetitions += 1
        self.repetition, self.moved = Repetition(self.repetitions, count, every), {}
        yield
        for track, start in self.moved.items():
            length_ns = 0 if start is None else track.now - start
            track.check(length_ns <= every, f"it takes {length_ns} ns, but repeats every {every} ns")
            track.now += (count - 1) * every
        self.repetition = ONCE

    def text(self, marks=None, shuffle=None, summary_only=False):
        """Chunks end at the times in `marks`, and where a track has called cut(). With a seed in `shuffle`, they end
        at random times and events instead, which must change no result."""
        self.messages.check()
        chance = random.Random(shuffle)
        cut_share = 0 if shuffle is None else chance.choice([0.02, 0.2, 1])

        def marks_until(end_ns):
            if shuffle is not None:
                return [chance.randint(0, end_ns) for _ in range(chance.randrange(20))]
            return range(MARK_PERIOD_NS, end_ns, MARK_PERIOD_NS) if marks is None else marks

        parts = (node.lines(marks_until, lambda: chance.random() < cut_share, summary_only) for node in self.nodes)
        return "".join(f"{line}\n" for lines in parts for line in lines)

    def write(self, build_folder, folder, **options):
        """Makes `folder`, with a capture for each node. The options are those of text()."""
        text = self.text(**options)
        folder.mkdir()
        command = [build_folder / "unit" / "generate-run", folder]
        result = subprocess.run(command, input=text, capture_output=True, text=True)
        if result.returncode:
            (folder / "timeline.txt").write_text(text)
            raise TimelineError(f"{folder / 'timeline.txt'}: {result.stderr.strip()}")
