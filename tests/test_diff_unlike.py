"""kymo diff compares what both recordings measured, and says how they differ."""

import json

import pytest
from browser import drive
from harness import MS, Rows
from timeline import S, Timeline

STEP = 40 * MS


@pytest.fixture
def recording(generate):
    """Each step is a region, which is spent in relax."""

    def make(traced=False, demoted=False, attached=False, hz=250, steps=25, ranks=1, relax=STEP, io=True, **options):
        timeline = Timeline(sampling_period=S // hz if hz else None)
        node, length = timeline.node(), steps * relax
        node.settings = {"sampling-freq": hz, "instrument": int(traced), "io": int(io)}
        node.facts["attached"] = attached
        if demoted:
            node.catalog.demote("relax")
        for rank in timeline.ranks(ranks):
            enter = rank.call if traced else rank.inside
            with timeline.repeat(steps, every=relax), rank.region("step"), enter("relax"):
                rank.work(relax)
            if io:
                rank.process.file_totals("write", "/data/f", length // 5, 4096, during=(0, length), frames=["relax"])
        return generate(timeline, **options).folder

    return make


def changes(kymo, *folders):
    return Rows(json.loads(kymo("diff", *folders, "--format", "json").stdout))


UNLIKE = {
    "traced": ({"traced": True}, "was traced"),
    "traced without samples": ({"traced": True, "hz": 0}, "--sampling-freq"),
    "partial": ({"demoted": True, "traced": True}, "overhead cap"),
    "summary only": ({"summary_only": True}, "--summary-only"),
    "another rate": ({"hz": 25}, "--sampling-freq"),
    "no I/O": ({"io": False}, "--io"),
    "a window": ({"attached": True, "steps": 10}, "attached"),
    "more ranks": ({"ranks": 3}, "per rank"),
}


@pytest.mark.parametrize("way", UNLIKE)
def test_the_same_program_has_not_changed(kymo, recording, way):
    options, words = UNLIKE[way]
    plain, other = recording(), recording(**options)
    for pair in ((plain, other), (other, plain)):
        rows = changes(kymo, *pair)
        assert [row["name"] for row in rows if row["significant"] or row["change_ns"]] == []
        assert rows.named("step")["change_ns"] == 0
        result = kymo("diff", *pair, "--fail-above", "1")
        assert result.returncode == 0
        assert result.stdout.startswith("Which run is faster is not" if way == "a window" else "No significant change")
        assert words in result.stdout


def test_what_one_run_lacks_is_not_zero(kymo, recording):
    rows = changes(kymo, recording(), recording(io=False, hz=0))
    assert (rows.named("/data/f")["old_ns"], rows.named("/data/f")["new_ns"]) == (200 * MS, None)
    assert (rows.named("relax")["old_ns"], rows.named("relax")["new_ns"]) == (1000 * MS, None)


@pytest.mark.parametrize("traced, by", [(False, "samples"), (True, "self")])
def test_a_real_change_still_shows(kymo, recording, traced, by):
    old, new = recording(traced=True), recording(traced=traced, relax=2 * STEP)
    row = changes(kymo, old, new).named("relax")
    assert (row["change_ns"], row["significant"], row["by"]) == (1000 * MS, True, by)
    assert kymo("diff", old, new).stdout.startswith("The new run is slower: the wall time went from 1.00 s to 2.00 s")
    assert kymo("diff", new, old).stdout.startswith("The new run is faster")


def test_the_page_opens_with_the_verdict(kymo, recording):
    assert kymo("diff", recording(traced=True), recording(), "-o", "diff.html").returncode == 0
    text = drive("look", kymo.folder / "diff.html")["text"]
    assert text.index("No significant change") < text.index("the old run was traced") < text.index("Changes")


def script(generate, cpu, asleep=0, files=(), **settings):
    timeline = Timeline(sampling_period=4 * MS)
    main = timeline.process().main
    main.node.settings = settings
    main.work(cpu, "interpret")
    with main.inside("interpret"):
        main.sleep(asleep)
        for path, ns in files:
            main.write(path, ns, 4096)
    return generate(timeline).folder


@pytest.mark.parametrize("option", ["python", "heap"])
def test_kymos_own_cost_is_no_regression(kymo, generate, option):
    plain, costly = script(generate, 300 * MS), script(generate, 500 * MS, **{option: 1})
    result = kymo("diff", plain, costly, "--fail-above", "5")
    assert result.stdout.startswith("Which run is faster is not known: the wall time went from 300")
    assert (result.returncode, "kymo's own cost" in result.stderr) == (2, True)
    assert not changes(kymo, plain, costly).named("wall time")["significant"]
    assert kymo("diff", costly, plain).stdout.startswith("Which run is faster is not known")
    for old, new in (
        (plain, script(generate, 300 * MS, asleep=2 * S, **{option: 1})),
        (costly, script(generate, 900 * MS)),
        (costly, script(generate, 900 * MS, **{option: 1})),
    ):
        result = kymo("diff", old, new, "--fail-above", "5")
        assert (result.returncode, result.stdout[:21]) == (1, "The new run is slower")


def test_temporary_files_are_compared_as_a_sum(kymo, generate):
    def run(word, ns, *more):
        return script(generate, 100 * MS, files=[(f"/tmp/db_{word}", ns), (f"/var/tmp/{word}/part", 100 * MS), *more])

    old = run("a1", 200 * MS)
    same, slower = run("b2", 200 * MS), run("c3", 600 * MS, ("/data/new", 100 * MS))
    assert "largest change" not in kymo("diff", old, same).stdout
    assert not [row for row in changes(kymo, old, same) if row["significant"]]
    rows = changes(kymo, old, slower)
    assert {row["name"]: row["change_ns"] for row in rows if row["kind"] == "file" and row["significant"]} == {
        "/tmp/(files of one run)": 400 * MS,
        "/data/new": 100 * MS,
    }


def test_unlike_windows_have_no_headline(kymo, generate):
    timeline = Timeline(sampling_period=4 * MS)
    main = timeline.process().main
    main.node.facts["attached"] = 1
    main.work(1 * S, "solve")
    whole, window = script(generate, 500 * MS, asleep=500 * MS), generate(timeline).folder
    result = kymo("diff", whole, window, "--fail-above", "5")
    verdict = "Which run is faster is not known: the recordings do not cover the same part of their runs."
    assert (result.stdout.splitlines()[0], result.returncode) == (verdict, 2)
    assert changes(kymo, whole, window).named("interpret")["new_ns"] is None
