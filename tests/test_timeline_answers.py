"""What kymo view answers for the timeline, on generated runs."""

import contextlib
import json
import re
import shutil
import struct
from collections import Counter
from urllib.parse import urlencode

import pytest
from harness import ROOT
from test_web import fetch, serving
from timeline import MS, US, S, Timeline, line

CALLS, WAITS = 0, 1


class Viewer:
    def __init__(self, port):
        self.port = port

    def ask(self, route, **parameters):
        status, body = fetch(self.port, f"/api/timeline/{route}?{urlencode(parameters)}")
        assert status == 200, body
        return json.loads(body)

    def answers(self, tracks, start, end, columns=1000, capture=0, counters=()):
        """All that it takes to refine a window."""
        question = {"from": start, "to": end, "columns": columns, "capture": capture}
        question.update(tracks=",".join(str(track.id) for track in tracks), counters=",".join(map(str, counters)))
        answers = [self.ask("window", **question)]
        while answers[-1]["until"] < end:
            assert len(answers) < 100
            answers.append(self.ask("window", **question, resume=answers[-1]["until"]))
        return answers

    def lane(self, track, start, end, **options):
        """Of a window that has one tile of events: its lane, with named boxes."""
        answer = self.answers([track], start, end, **options)[-1]
        [tile] = answer["tiles"]
        assert (tile["from"], tile["to"], tile["isSummary"]) == (start, end, False)
        [lane] = tile["lanes"]
        lane["ids"] = {text: number for number, text, _ in answer["names"]}
        lane["calls"] = [boxes(answer, row) for row in lane["calls"]]
        lane["waits"] = boxes(answer, lane.get("waits", []))
        return lane

    def slice(self, track, name, ns, row=CALLS, depth=0, capture=0):
        number = self.lane(track, ns, ns + 1000, capture=capture)["ids"][name]
        place = {"from": ns, "to": ns, "capture": capture, "track": track.id}
        return self.ask("slice", **place, row=row, depth=depth, name=number)


def boxes(answer, coded):
    names, found, start = {number: text for number, text, _ in answer["names"]}, [], 0
    for distance, length, name, count in zip(*[iter(coded)] * 4, strict=True):
        start += distance
        found.append((names[name], start, start + length, count))
    return found


def state_ns(tiles):
    sums = Counter()
    for tile in tiles:
        sums.update({state: ns for state, (ns, _) in tile["lanes"][0]["states"].items()})
    return sums


def partners(found):
    return [(partner["role"], partner["track"], partner["time"]) for partner in found["partners"]]


@pytest.fixture
def view(kymo):
    with contextlib.ExitStack() as stack:
        yield lambda run: Viewer(stack.enter_context(serving(kymo, run))[1])


def remove_epochs(run):
    """Leaves the kinds of chunks that version 1 has."""
    [path] = run.folder.glob("*.kymo")
    data, at = path.read_bytes(), 12
    kept = [data[:8], struct.pack("<I", 1)]
    while at < len(data):
        kind, packed = struct.unpack_from("<I20xI", data, at)
        kept += [data[at : at + 40 + packed]] if kind <= 4 else []
        at += 40 + packed
    path.write_bytes(b"".join(kept))


def test_states_calls_and_waits(generate, view):
    timeline = Timeline()
    main = timeline.process().main
    other = main.start_thread("other")
    other.work(30 * MS, "hold")
    with main.call("main"):
        main.work(10 * MS, "prepare")
        main.wait_as("mutex", until=other, latency=1 * MS)
        with main.region("load", items=7, label="<b>"):
            main.read("/data/input", 5 * MS, 4096)
        main.sleep(14 * MS)
    viewer = view(generate(timeline))
    lane = viewer.lane(main, 0, 50 * MS)
    assert {state: ns for state, (ns, _) in lane["states"].items()} == {
        "running": 10 * MS,
        "lock": 21 * MS,
        "io": 5 * MS,
        "sleep": 14 * MS,
    }
    assert lane["states"]["lock"][1] == "a" * 200 + "z" * 420 + "a" * 380
    assert lane["calls"] == [
        [("main", 0, 50 * MS, 1)],
        [("load", 31 * MS, 36 * MS, 1)],
        [("read", 31 * MS, 36 * MS, 1)],
    ]
    assert [name for name, *_ in lane["waits"]] == ["mutex", "storage", "sleep"]
    assert lane["arrows"] == [[other.id, 30 * MS, 31 * MS, 0]]
    # A wait is reported at its end, long after this window.
    assert viewer.lane(main, 15 * MS, 15 * MS + 1 * US)["waits"] == [("mutex", 10 * MS, 31 * MS, 1)]

    region = viewer.slice(main, "load", 32 * MS, depth=1)
    assert (region["start"], region["end"], region["arguments"]) == (
        31 * MS,
        36 * MS,
        [["items", "7"], ["label", "<b>"]],
    )
    assert [frame["name"] for frame in region["frames"]] == ["load", "main"]
    assert partners(viewer.slice(main, "mutex", 20 * MS, row=WAITS)) == [("ended by", other.id, 30 * MS)]


def test_time_without_samples_or_recording_is_not_running(generate, view):
    timeline = Timeline()
    main = timeline.process().main
    main.work(100 * MS, "first")
    main.skip(200 * MS)
    main.work(100 * MS, "second")
    main.switch(main.now, on=False)
    main.skip(500 * MS)
    main.switch(main.now, on=True)
    main.work(100 * MS, "third")
    states = state_ns(view(generate(timeline)).answers([main], 0, 1 * S)[0]["tiles"])
    assert states == pytest.approx({"running": 300 * MS, "unseen": 200 * MS, "paused": 500 * MS}, abs=1 * MS)


def test_a_ranks_share_of_mpi_is_that_of_its_table(generate, view):
    """No sample falls into these calls."""
    timeline = Timeline(sampling_period=None)
    ranks = timeline.ranks(2)
    with timeline.repeat(1000, every=100 * US):
        ranks[0].skip(24 * US)
        ranks[1].skip(90 * US)
        ranks.barrier(10 * US)
    run = generate(timeline)
    states = view(run).lane(ranks[0], 0, 100 * MS)["states"]
    assert states["mpi"][0] == run.view("ranks")[0]["total_ns"] == 76 * MS


def test_arrows_of_messages_and_collectives_cross_nodes(generate, view):
    timeline = Timeline()
    timeline.node(), timeline.node()
    ranks = timeline.ranks(4)
    ranks[3].work(20 * MS, "late")
    ranks[3].send(ranks[0], 1 * MS)
    with ranks[0].inside(line("exchange", "/src/halo.c", 31)):
        ranks[0].recv(ranks[3], 2 * MS)
    ranks[2].work(40 * MS, "later")
    ranks.barrier(1 * MS)
    viewer = view(generate(timeline))
    received = viewer.slice(ranks[0], "MPI_Recv", 5 * MS)
    assert partners(received) == [("sent by", ranks[3].id, pytest.approx(20 * MS, abs=20 * US))]
    assert [received["partners"][0][key] for key in ("capture", "rank", "isCause")] == [1, 3, True]
    assert [received["frames"][0][key] for key in ("name", "file", "line")] == ["exchange", "/src/halo.c", 31]
    assert viewer.slice(ranks[3], "MPI_Send", 20500 * US, capture=1)["partners"][0]["rank"] == 0
    assert viewer.slice(ranks[0], "MPI_Barrier", 30 * MS)["partners"][0]["rank"] == 2
    assert viewer.slice(ranks[2], "MPI_Barrier", 40500 * US, capture=1)["partners"] == []
    [head], [tail] = (viewer.lane(ranks[i], 0, 41 * MS, capture=i // 2)["arrowEnds"] for i in (0, 3))
    assert (head[0], head[3], tail[3]) == (tail[0], 1, 0)
    places = viewer.ask("outline")["path"]["places"]
    assert {"rank": 2, "function": "later"} in [{key: place[key] for key in ("rank", "function")} for place in places]


def test_the_critical_path_names_the_call_that_it_is_in(generate, view):
    timeline = Timeline()
    first, second = timeline.ranks(2)
    first.work(20 * MS, "pack")
    first.send(second, 30 * MS)
    second.recv(first, 30 * MS)
    second.work(40 * MS, "solve")
    path = view(generate(timeline)).ask("outline")["path"]
    names = {"names": [(number, place["function"], "") for number, place in enumerate(path["places"])]}
    assert [box[:3] for box in boxes(names, path["boxes"])][-2:] == [
        ("MPI_Recv", 20 * MS, 50 * MS),
        ("solve", 50 * MS, 90 * MS),
    ]


def test_a_region_has_the_stack_of_a_sample_in_it(generate, view):
    timeline = Timeline()
    main = timeline.process().main
    with main.region("batch"):
        main.work(20 * MS, line("descend", "/src/train.c", 7))
    found = view(generate(timeline)).slice(main, "batch", 5 * MS)
    assert found["hasInnerStack"]
    assert [found["frames"][0][key] for key in ("name", "line")] == ["descend", 7]


def test_a_launch_leads_to_its_kernel(generate, view):
    timeline = Timeline()
    process = timeline.process()
    main, queue = process.main, process.queue()
    main.work(5 * MS, "prepare")
    main.launch(queue, "gemm", 10 * MS, delay=2 * MS)
    main.synchronize(queue)
    main.work(3 * MS, "finish")
    viewer = view(generate(timeline))
    lane = viewer.lane(queue, 0, 20 * MS)
    assert lane["calls"] == [[("gemm", 7 * MS, 17 * MS, 1)]]
    assert lane["arrows"] == [[main.id, 5 * MS, 7 * MS, 1]]
    assert lane["states"]["device"][0] == 10 * MS
    assert viewer.lane(main, 0, 20 * MS)["states"]["deviceWait"][0] == 12 * MS
    assert partners(viewer.slice(queue, "gemm", 8 * MS)) == [("launched by", main.id, 5 * MS)]
    assert partners(viewer.slice(main, "cuLaunchKernel", 5 * MS)) == [("ran on", queue.id, 7 * MS)]
    assert partners(viewer.slice(main, "cuStreamSynchronize", 8 * MS)) == [("waited for", queue.id, 17 * MS)]


@pytest.mark.parametrize("has_epochs", [True, False])
def test_a_large_run_is_read_in_bounded_steps(generate, view, has_epochs):
    timeline = Timeline(sampling_period=None)
    process = timeline.process()
    main = process.main
    process.counter("depth", {1 * MS: 5, 15 * S: 9}, holds=True)
    with main.call("main"), main.region("solve", size=3), timeline.repeat(4_000_000, every=5 * US), main.call("leaf"):
        main.skip(2 * US)
    run = generate(timeline)
    if not has_epochs:
        remove_epochs(run)
    viewer = view(run)
    late = 19 * S + 5 * US
    lane = viewer.lane(main, late - 1 * US, late + 4 * US)
    assert [row[0][:2] for row in lane["calls"]] == [("main", 0), ("solve", 0), ("leaf", late)]
    assert lane["calls"][2] == [("leaf", late, late + 2 * US, 1)]
    assert viewer.slice(main, "solve", late, depth=1)["arguments"] == [["size", "3"]]
    [counter] = viewer.answers([], 10 * S, 10 * S + 1 * MS, counters=[1])[-1]["tiles"][0]["counters"]
    assert [value for _, value in counter["readings"]] == [5]

    answers = viewer.answers([main], 0, 20 * S)
    assert len(answers) > 1
    assert answers[0]["tiles"][0]["isSummary"] == has_epochs
    assert max(len(json.dumps(answer)) for answer in answers) < 20_000
    exact = [(answer, tile) for answer in answers for tile in answer["tiles"] if not tile["isSummary"]]
    assert [tile["from"] for _, tile in exact] == [0, *(tile["to"] for _, tile in exact[:-1])]
    calls = sum(count for answer, tile in exact for *_, count in boxes(answer, tile["lanes"][0]["calls"][2]))
    assert 4_000_000 <= calls <= 4_000_000 + len(exact)  # one may lie across each edge


def test_summaries_stand_in_where_there_is_no_detail(generate, view):
    timeline = Timeline()
    main = timeline.process().main
    with main.call("main"):
        main.work(3 * S, "solve")
        main.sleep(2 * S)
    [answer] = view(generate(timeline, summary_only=True)).answers([main], 0, 5 * S)
    assert answer["gaps"] == [0, 5 * S]
    assert [tile["isSummary"] for tile in answer["tiles"]] == [True]
    assert state_ns(answer["tiles"]) == pytest.approx({"running": 3 * S, "sleep": 2 * S}, abs=2 * MS)


def test_thinned_detail_is_exact_between_its_gaps(generate, view):
    timeline = Timeline(sampling_period=None)
    timeline.node().detail_budget = 100_000
    main = timeline.process().main
    with main.call("main"), timeline.repeat(1_000_000, every=1 * MS), main.region("step"):
        main.skip(400 * US)
    viewer = view(generate(timeline))
    [answer, *_] = viewer.answers([main], 0, 1000 * S, columns=4096)
    assert answer["tiles"][0]["isSummary"]
    gap_end = answer["gaps"][1]
    edges = viewer.answers([main], gap_end - 1 * S, gap_end + 1 * S, columns=4096)[0]["gaps"]
    start = (edges[1] // MS + 1) * MS
    assert viewer.lane(main, start, start + 900 * US)["calls"][1] == [("step", start, start + 400 * US, 1)]


def test_the_odd_ranks_come_first(generate, view):
    timeline = Timeline(sampling_period=None)
    timeline.node(), timeline.node()
    ranks = timeline.ranks(40)
    with timeline.repeat(20, every=11 * MS):
        for rank in ranks:
            rank.skip({33: 10 * MS, 7: 6 * MS}.get(rank.rank, 2 * MS))
        ranks.barrier(1 * MS)
    viewer = view(generate(timeline))
    heat = viewer.ask("heat-map", **{"from": 0, "to": 220 * MS, "columns": 20, "rows": 10})
    assert heat["done"] == 1
    assert heat["odd"] == [[33, 33, "x" * 20], [7, 7, "o" * 20]]
    assert heat["rows"][0] == [0, 3, "f" * 20]
    assert viewer.ask("lanes")["tracks"] == []
    assert [track["rank"] for track in viewer.ask("lanes", ranks="7,33")["tracks"] if "rank" in track] == [7, 33]


def test_version_1(kymo, view):
    run = kymo.next_run()
    run.folder.mkdir()
    shutil.copy(ROOT / "tests/fixtures/version-1.kymo", run.folder)
    viewer = view(run)
    lanes = viewer.ask("lanes")
    tracks = ",".join(str(track["id"]) for track in lanes["tracks"] if track["kind"] in ("thread", "queue"))
    answer = viewer.ask("window", **{"from": 0, "to": lanes["length"], "columns": 500, "capture": 0, "tracks": tracks})
    assert answer["until"] == lanes["length"]
    assert any(lane["calls"] for lane in answer["tiles"][0]["lanes"])
    assert any("samples" in lane for lane in answer["tiles"][0]["lanes"])


def test_parameters_are_checked(generate, view):
    timeline = Timeline()
    main = timeline.process().main
    main.work(1 * MS, "work")
    port = view(generate(timeline)).port
    window = {"from": 0, "to": 1000, "columns": 10}
    good = {
        "window": {**window, "capture": 0, "tracks": main.id},
        "heat-map": {**window, "rows": 4},
        "slice": {"capture": 0, "track": main.id, "row": 0, "depth": 0, "name": 4, "from": 0, "to": 5},
        "stack": {"capture": 0, "stack": 1},
        "lanes": {},
    }
    bad = {
        "window": "to=0 from=-1 to=99999999999999999 columns=0 columns=4097 capture=1 tracks=0 tracks=1 tracks=99 "
        f"tracks={main.id},{main.id} tracks={main.id}, tracks=x counters=1 resume=1001 other=1",
        "heat-map": "rows=0 rows=513 columns=1e3",
        "slice": "track=1 track=99 row=4 depth=70000 from=6",
        "stack": "stack=99 capture=1",
        "lanes": "most=99999 ranks=1-2 ranks=" + ",".join(map(str, range(513))),
    }
    for route, changes in bad.items():
        assert fetch(port, f"/api/timeline/{route}?{urlencode(good[route])}")[0] == 200
        for name, value in (change.split("=") for change in changes.split()):
            status, reason = fetch(port, f"/api/timeline/{route}?{urlencode({**good[route], name: value})}")
            assert status == 400, (route, name, value)
            assert re.search(rf"{name.rstrip('s')}|^to", reason.decode())
