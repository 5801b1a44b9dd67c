"""kymo scaling, on generated runs of a program with a serial part."""

import json
from xml.etree import ElementTree

import pytest
from harness import assert_refused
from timeline import MS, Timeline


def solver(count, cells_ms=240, serial="assemble"):
    """Rank 0 works alone for 20 ms, the cells are shared, and the reduction grows with the ranks."""
    timeline = Timeline()
    ranks = timeline.ranks(count)
    ranks[0].work(20 * MS, serial)
    ranks.collective("MPI_Bcast", 0, root=ranks[0])
    for rank in ranks:
        rank.work(cells_ms // count * MS, "relax")
    ranks.collective("MPI_Allreduce", (count - 1) * 2 * MS)
    return timeline


def pool(count):
    timeline = Timeline()
    main = timeline.process().main
    main.work(30 * MS, "parse")
    workers = [main.start_thread(f"worker {number}") for number in range(count)]
    for worker in workers:
        worker.work(120 // count * MS, "render")
        main.join(worker)
    return timeline


def scaling(kymo, runs, *options):
    result = kymo("scaling", *(run.folder for run in runs), "--format", "json", *options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def sizes(rows):
    return {
        row["size"]: (row["time_ns"] / MS, row["speedup"], row["efficiency"]) for row in rows if row["kind"] == "run"
    }


def losses(rows, size):
    return [(r["kind"], r["name"], r["lost_ns"] / MS) for r in rows if r["size"] == size and r["kind"] != "run"]


def test_speedup_and_what_fails_to_scale(kymo, generate):
    rows = scaling(kymo, [generate(solver(count)) for count in (4, 1, 2)])
    assert sizes(rows) == {
        1: (260, 1, 1),
        2: pytest.approx((142, 260 / 142, 130 / 142)),
        4: pytest.approx((86, 260 / 86, 65 / 86)),
    }
    assert sorted(losses(rows, 4)) == [
        ("communication", "MPI_Allreduce", 6),
        ("function", "assemble", 15),
        ("wait", "MPI_Bcast", 15),
    ]


def test_threads_are_counted(kymo, generate):
    rows = scaling(kymo, [generate(pool(count)) for count in (1, 4)])
    assert sizes(rows) == {1: (150, 1, 1), 4: (60, 2.5, 0.625)}
    assert losses(rows, 4) == [("function", "parse", 22.5)]


def test_a_librarys_helper_is_no_worker(kymo, generate):
    timeline = pool(4)
    main = timeline.nodes[0].tracks[1].main
    helper = main.process.thread("progress")
    helper.work(1 * MS // 2, "set_up")
    helper.wait("eventfd_read", until=main)
    main.join(helper)
    rows = scaling(kymo, [generate(pool(1)), generate(timeline)])
    assert losses(rows, 4) == [("function", "parse", 22.5)]


def test_weak_scaling(kymo, generate):
    rows = scaling(kymo, [generate(solver(count, 100 * count)) for count in (2, 8)], "--weak")
    assert sizes(rows)[8] == pytest.approx((134, 4 * 122 / 134, 122 / 134))
    assert losses(rows, 8) == [("communication", "MPI_Allreduce", 12), ("wait", "MPI_Bcast", 7.5)]


def test_runs_of_one_size_are_averaged(kymo, generate):
    runs = [generate(solver(1, cells)) for cells in (200, 280, 100)]
    assert sizes(scaling(kymo, runs, "--sizes", "3,3,6")) == {3: (260, 1, 1), 6: pytest.approx((120, 13 / 6, 13 / 12))}


def test_text(kymo, generate):
    text = kymo("scaling", *(generate(solver(count)).folder for count in (1, 4))).stdout
    assert text.startswith("From size 1 to 4, the speed-up is 3.02 of an ideal 4.\n")
    assert text.index("What fails to scale") < text.index("assemble") < text.index("MPI_Bcast")


def test_names_stay_text_in_the_plot(kymo, generate, tmp_path):
    name = "a<b>&'\"</text><script>"
    runs = [generate(solver(count, serial=name)).folder for count in (1, 2, 4)]
    assert kymo("scaling", *runs, "-o", tmp_path / "plot.svg").returncode == 0
    plot = ElementTree.parse(tmp_path / "plot.svg")
    assert {name, "MPI_Allreduce", "3.02"} <= {text.text for text in plot.iterfind(".//{*}text")}
    assert len(plot.findall(".//{*}circle")) == 3


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ([], "all runs have the size 2"),
        (["--sizes", "1,2,4"], "3 sizes, but there are 2 runs"),
        (["--sizes", "0,2"], "not a list of sizes"),
        (["--sizes", "1,"], "not a list of sizes"),
        (["--format", "png"], "svg"),
    ],
)
def test_refusals(kymo, generate, options, words):
    run = generate(solver(2))
    assert_refused(kymo("scaling", run.folder, run.folder, *options), 2, words)
