"""Reads an OTF2 trace through otf2-print, and checks the rules that Vampir and Scalasca rely on."""

import re
from collections import Counter, defaultdict

from harness import execute, need

FIELD = re.compile(r'([A-Z][\w .]*|# Events): ("[^"]*"|[^,\s]+)(?: <(\d+)>)?')


def parse(text):
    """Gives each record's name, numbers and fields. A field that refers to something also has its id, under `name#`."""
    records = []
    for line in text.splitlines():
        if "ADDITIONAL ATTRIBUTES" in line:
            pairs = re.findall(r'\("(\w+)" <\d+>; \w+; ("[^"]*"|[^)]+)', line)
            records[-1][2]["attributes"] = {name: value.strip('"') for name, value in pairs}
        elif found := re.match(r"([A-Z_]+) +((?:\d+\b *)*)(.*)", line):
            fields = {"text": found[3]}
            for name, value, target in FIELD.findall(found[3]):
                fields[name] = int(value) if value.isdigit() else value.strip('"')
                fields[f"{name}#"] = int(target) if target else None
            records.append((found[1], [int(number) for number in found[2].split()], fields))
    return records


def envelope(fields):
    return fields["Communicator#"], fields["Tag"], fields["Length"]


class Trace:
    def __init__(self, run, *options, output="trace"):
        need("otf2-print")
        result = run.kymo("export", run.folder, "--format", "otf2", "-o", output, *options)
        assert result.returncode == 0, result.stderr
        self.said = result.stderr
        self.anchor = run.kymo.folder / (output if output.endswith(".otf2") else f"{output}/traces.otf2")
        self.printed("--silent")
        self.definitions = defaultdict(dict)
        for kind, numbers, fields in parse(self.printed("-G")):
            self.definitions[kind][numbers[0] if numbers else None] = fields
        self.events = {location: [] for location in self.definitions["LOCATION"]}
        for kind, (location, ns), fields in parse(self.printed("--timestamps=offset")):
            self.events[location].append((kind.removeprefix("CALLING_CONTEXT_"), ns, fields))
        self.spans = {location: self.replay(location) for location in self.events}
        self.check_matching()

    def printed(self, *options):
        result = execute(["otf2-print", "--warnings-as-errors", *options, self.anchor])
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    def path(self, context):
        node = self.definitions["CALLING_CONTEXT"].get(context)
        return [*self.path(node["Parent#"]), node["Region"]] if node else []

    def replay(self, location):
        """Gives the path, start and end of each frame, as the unwind distances tell them."""
        events, spans, frames, traced = self.events[location], [], [], []
        times = [ns for _, ns, _ in events]
        assert times == sorted(times) and len(events) == self.definitions["LOCATION"][location]["# Events"]
        assert all(ns <= self.definitions["CLOCK_PROPERTIES"][None]["Length"] for ns in times)
        for kind, ns, fields in events:
            if "Calling Context" not in fields:
                continue
            path = self.path(fields["Calling Context#"])
            kept = len(path) - fields.get("Unwind Distance", 1) + 1
            assert [name for name, _ in frames[:kept]] == path[:kept] and kept >= max(traced, default=0)
            if kind == "LEAVE":
                assert traced.pop() == len(path)
                path, kept = path[:-1], kept - 1
            while len(frames) > kept:
                spans.append((" ".join(name for name, _ in frames), frames.pop()[1], ns))
            frames += [(name, ns) for name in path[kept:]]
            traced += [len(path)] if kind == "ENTER" else []
        assert frames == []
        return sorted(spans, key=lambda span: (span[1], span[0].count(" ")))

    def members(self, communicator):
        group = self.definitions["GROUP"][self.definitions["COMM"][communicator]["Group#"]]
        return [int(rank) for rank in re.findall(r"(\d+) \(", group["text"])]

    def rank_of(self, fields, role):
        """A record numbers ranks within its communicator."""
        return self.members(fields["Communicator#"])[fields[role]]

    def of_ranks(self, *kinds):
        for location, events in self.events.items():
            rank = self.definitions["LOCATION"][location]["Group#"]
            yield from ((rank, fields) for kind, _, fields in events if kind in kinds)

    def messages(self):
        """Sender, receiver, communicator, tag and bytes."""
        sends = self.of_ranks("MPI_SEND", "MPI_ISEND")
        return sorted((rank, self.rank_of(f, "Receiver"), *envelope(f)) for rank, f in sends)

    def collectives(self, rank):
        ends = self.of_ranks("MPI_COLLECTIVE_END", "NON_BLOCKING_COLLECTIVE_COMPLETE")
        return [(f["Operation"], f["Communicator#"], f["Root"], f["Sent"], f["Received"]) for r, f in ends if r == rank]

    def check_matching(self):
        receives = self.of_ranks("MPI_RECV", "MPI_IRECV")
        received = sorted((self.rank_of(f, "Sender"), rank, *envelope(f)) for rank, f in receives)
        assert received == self.messages()
        for communicator in self.definitions["COMM"]:
            members = self.members(communicator)
            orders = {tuple(c[:3] for c in self.collectives(rank) if c[1] == communicator) for rank in members}
            assert len(orders) == 1
        for events in self.events.values():
            requests = Counter()
            for kind, _, fields in events:
                if "Request" in fields:
                    requests[fields["Request"]] += 1 if kind.endswith(("_REQUEST", "_ISEND")) else -1
                    assert requests[fields["Request"]] in (0, 1)

    def records(self, location):
        """Those of MPI, with their times."""
        return [(kind, ns) for kind, ns, _ in self.events[location] if kind.startswith(("MPI", "NON_BLOCKING"))]

    def locations(self):
        """Each with its type, its group and that one's node."""
        groups = self.definitions["LOCATION_GROUP"]
        places = self.definitions["LOCATION"].values()
        return [(place["Name"], place["Type"], place["Group"], groups[place["Group#"]]["Parent"]) for place in places]
