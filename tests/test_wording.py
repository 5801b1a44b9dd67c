"""Reports say nothing about what was not measured, and hints do not mislead."""

import json

import pytest
from harness import assert_refused
from timeline import MS, S, Timeline


def short_run(generate, **facts):
    timeline = Timeline(sampling_period=4 * MS)
    main = timeline.process().main
    main.node.facts.update(facts)
    main.skip(1 * MS)
    return generate(timeline)


def test_an_empty_window_has_no_sleepers(kymo, generate):
    assert "slept" not in kymo("report", short_run(generate).folder, "--from", "10").stdout


def test_a_full_capture_is_not_blamed_on_the_program(kymo, build):
    run = kymo.trace(build("shares.c"), flags=["--max-size", "2K"])
    assert "recording stopped before anything was written" in kymo("report", run.folder).stdout


def test_repeated_column_names(kymo, generate):
    result = kymo("query", short_run(generate).folder, 'select 1 a, 2 a, 3 "a:1", 4 a', "--format", "json")
    assert json.loads(result.stdout) == [{"a": 1, "a:1": 2, "a:1:1": 3, "a:2": 4}]


def test_a_late_rank_without_samples(generate):
    timeline = Timeline(sampling_period=None)
    ranks = timeline.ranks(2)
    ranks[0].work(1 * S)
    ranks.barrier(1 * MS)
    (finding,) = [row for row in generate(timeline).view("findings") if row["kind"] == "late_rank"]
    assert "each waited 1.00 s" in str(finding)
    assert "It spent" not in str(finding)


@pytest.mark.parametrize(
    ("command", "hint"),
    [
        ("reprot", "did you mean report?"),
        ("frob", "kymo --help lists them"),
        ("view --hlep", "did you mean --help?"),
        ("view --bogus", "--help lists them"),
        ("run --verbose -- true", "--help lists them"),
        ("run --instrumnet -- true", "did you mean --instrument?"),
        ("run --view tree -- true", "--view is an option of another command"),
        ("status -x", "--help lists them"),
        ("report RUN --view function", "did you mean functions?"),
        ("report RUN --view hotspots", "kymo report --help lists them"),
        ("report RUN --view functions --sort total", "did you mean total_ns?"),
        ("report RUN --view functions --sort speed", "--format csv"),
        ("export RUN --format chrome -o out", "kymo export --help lists them"),
    ],
)
def test_a_name_is_suggested_only_if_it_is_near(kymo, generate, command, hint):
    result = kymo(*command.replace("RUN", str(short_run(generate).folder)).split())
    assert_refused(result, 2, hint)
    assert ("did you mean" in result.stderr) == ("did you mean" in hint)


def test_help_before_a_command(kymo):
    assert kymo("help", "diff").stdout == kymo("diff", "--help").stdout
