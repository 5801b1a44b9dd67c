"""A capture's catalog and tracks, as the lines that tests/tools/generate-run.c reads."""

import struct
from collections import defaultdict
from functools import lru_cache
from itertools import groupby
from pathlib import PurePath
from typing import NamedTuple
from urllib.parse import quote

PROGRAM = "/home/user/app"


class TimelineError(Exception):
    """The timeline tells of something that cannot happen."""


class Word(str):
    """A value that is written as it is: a constant of kymo's headers, or one of the forms below."""


def clock(ns):
    return Word(f"@{ns}")


def repeating(number):
    """An identity that differs in each repetition."""
    return Word(f"{number}+")


def double(value):
    return struct.unpack("<Q", struct.pack("<d", value))[0]


@lru_cache(maxsize=None)
def escaped(text):
    return quote(text, safe="/+", errors="surrogateescape")


def spelled(value):
    if isinstance(value, Word):
        return value
    if isinstance(value, str):
        return "'" + escaped(value)
    if not isinstance(value, int):
        raise TimelineError(f"{value!r} is no whole number; times are in nanoseconds")
    return int(value)


def text_line(word, fields, arguments=()):
    """An argument is a name, a type such as "AMOUNT", and a value."""
    words = [f"{escaped(name)}={spelled(value)}" for name, value in fields.items()]
    words += [f"{escaped(name)}:ARGUMENT_{kind}={spelled(value)}" for name, kind, value in arguments]
    return " ".join([word, *words])


class Frame(NamedTuple):
    """A place in the code. Wherever one is wanted, a plain name stands for a function of the program."""

    name: str
    module: str = PROGRAM
    file: str = ""
    line: int = 0
    kind: str = "CODE"
    source: str = ""  # set if a hook reports the function's calls


def as_frame(frame):
    return Frame(frame) if isinstance(frame, str) else frame


def libc(name, source=""):
    return Frame(name, "/usr/lib/libc.so.6", source=source)


def line(name, file, number):
    return Frame(name, file=file, line=number)


class Catalog:
    def __init__(self):
        self.items = defaultdict(list)  # by kind, the fields of each
        self.known = {}

    def add(self, item_kind, **fields):
        self.items[item_kind].append(fields)
        return len(self.items[item_kind])

    def find(self, item_kind, **fields):
        """Adds the item unless it is there."""
        key = (item_kind, *fields.items())
        if key not in self.known:
            self.known[key] = self.add(item_kind, **fields)
        return self.known[key]

    def fields(self, item_kind, number):
        return self.items[item_kind][number - 1]

    def module(self, path):
        return self.find("module", path=path, name=PurePath(path).name) if path else 0

    def function(self, frame):
        kind = Word(f"FUNCTION_{frame.kind}")
        number = self.find("function", name=frame.name, module=self.module(frame.module), kind=kind)
        fields = self.fields("function", number)
        if frame.source:
            fields["source"] = frame.source
        if frame.file:
            fields.update(file=frame.file, line=min(frame.line, fields.get("line", frame.line)))
        return number

    def demote(self, frame):
        """Marks a function whose probes the overhead cap has switched off."""
        self.fields("function", self.function(as_frame(frame)))["demoted"] = 1

    def stack(self, frames):
        """The outermost frame comes first."""
        stack = 0
        for frame in frames:
            place = self.find("frame", function=self.function(frame), file=frame.file, line=frame.line)
            location = self.find("location", module=self.module(frame.module), address=16 * place, frame=place)
            stack = self.find("stack", caller=stack, location=location)
        return stack

    def lines(self):
        return [text_line(kind, fields) for kind, items in self.items.items() for fields in items]


class Repetition(NamedTuple):
    number: int
    count: int
    period_ns: int


ONCE = Repetition(number=0, count=1, period_ns=0)


class Event(NamedTuple):
    ns: int
    repetition: Repetition
    fields: dict
    arguments: tuple

    @property
    def last_ns(self):
        return self.ns + (self.repetition.count - 1) * self.repetition.period_ns


class Track:
    """`fields` are those of its item, which a test may add to."""

    def __init__(self, node, parent, kind, name, start=0, **fields):
        self.node, self.parent, self.name, self.start = node, parent, name, start
        self.timeline, self.catalog = node.timeline, node.catalog
        self.id = self.catalog.add("track", kind=Word(f"TRACK_{kind}"), name=name, start_ns=clock(start), **fields)
        self.fields = self.catalog.fields("track", self.id)
        self.fields["parent"] = parent.id if parent else 0
        self.events = []
        node.tracks.append(self)

    def __str__(self):
        return f"{self.name} (track {self.id} of {self.node.name})"

    def check(self, condition, complaint):
        if not condition:
            raise TimelineError(f"{self}: {complaint}")

    def event(self, kind, ns, arguments=(), **fields):
        """Any event of capture/event.h, for what has no verb."""
        self.check(isinstance(ns, int), f"{ns!r} is no whole number; times are in nanoseconds")
        self.check(ns >= self.start, f"{ns} ns is before its start, {self.start} ns")
        fields["kind"] = Word(f"EVENT_{kind}")
        self.events.append(Event(ns, self.timeline.repetition, fields, tuple(arguments)))

    def cut(self):
        """Ends a chunk behind the last event."""
        self.events[-1].fields["cut"] = 1

    def total(self, item_kind, identity, values):
        """Adds to a tally's or a file's totals, once for each repetition, and gives the item's fields."""
        fields = self.catalog.fields(item_kind, self.catalog.find(item_kind, track=self.id, **identity))
        for name, value in values.items():
            fields[name] = fields.get(name, 0) + value * self.timeline.repetition.count
        return fields

    def tally(self, kind, values, **identity):
        """For example tally("HEAP", {"HEAP_BYTES": 100}, stack=...); see bare/vocabulary.h."""
        self.total("tally", {"kind": Word(f"TALLY_{kind}"), **identity}, values)

    def counter(self, name, readings, unit="", holds=False):
        """`readings` maps times to values. One that `holds` lasts until the next."""
        number = self.catalog.find("counter", track=self.id, name=name, unit=unit, holds=holds)
        for ns, value in readings.items():
            self.event("COUNTER", ns, id=number, value=double(value))

    def switch(self, ns, on):
        """Recording stops or starts, on this track and those below it."""
        self.node.facts["ever_stopped"] = 1
        self.event("SWITCH", ns, detail=on)

    def last_ns(self):
        return max((event.last_ns for event in self.events), default=self.start)

    def event_lines(self, cut):
        lines, free_ns = [], 0
        for repetition, group in groupby(sorted(self.events, key=lambda event: event.ns), lambda e: e.repetition):
            events = list(group)
            length_ns = events[-1].ns - events[0].ns
            self.check(events[0].ns >= free_ns, f"the event at {events[0].ns} ns falls among repeated ones")
            if repetition is not ONCE:
                period_ns = repetition.period_ns
                self.check(length_ns <= period_ns, f"it takes {length_ns} ns, but repeats every {period_ns} ns")
                fields = {"track": self.id, "count": repetition.count, "period_ns": period_ns, "events": len(events)}
                lines.append(text_line("repeat", fields))
            for event in events:
                fields = {"track": self.id, "ns": event.ns, **event.fields, **({"cut": 1} if cut() else {})}
                lines.append(text_line("event", fields, event.arguments))
            free_ns = events[-1].last_ns
        return lines
