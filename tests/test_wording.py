"""Reports say nothing about what was not measured, and hints do not mislead."""

import json

import pytest
from harness import assert_refused
from timeline import MS, Frame, S, Timeline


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
        ("report RUN --view help", "kymo report --help lists them"),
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


@pytest.mark.parametrize("command", ["export", "merge", "diff", "scaling", "rewrite", "run", "causal", "attach"])
def test_the_help_says_what_the_output_is(kymo, command):
    (line,) = [line for line in kymo(command, "--help").stdout.splitlines() if "--output " in line]
    assert ("the run's folder" if command in ("run", "causal", "attach") else "the file to write") in line


def test_a_program_in_this_folder_needs_its_path(kymo):
    (kymo.folder / "train.py").touch()
    assert_refused(kymo("run", "train.py"), 127, "put ./ or its interpreter before it")
    assert "./" not in kymo("run", "absent.py").stderr


def test_an_empty_view_says_so(kymo, generate):
    folder = short_run(generate).folder
    assert kymo("report", folder, "--view", "mpi").stdout.endswith("\n(no rows)\n")
    assert len(kymo("report", folder, "--view", "mpi", "--format", "csv").stdout.splitlines()) == 1


@pytest.mark.parametrize("stripped_ms", [100, 900])
def test_stripped_code_is_explained_if_it_takes_most_of_the_time(kymo, generate, stripped_ms):
    timeline = Timeline()
    main = timeline.process().main
    main.work(stripped_ms * MS, Frame("libz.so+0x4290", "/usr/lib/libz.so"))
    main.work((1000 - stripped_ms) * MS, Frame("solve", "/home/me/app", file="app.c", line=3))
    folder = generate(timeline).folder
    assert ("% is in stripped code" in kymo("report", folder).stdout) == (stripped_ms == 900)
    assert ("build with -g" in kymo("report", folder, "--view", "lines").stderr) == (stripped_ms == 900)


@pytest.mark.parametrize(
    ("name", "chosen", "start"),
    [("a.sqlite", "sqlite", b"SQLite"), ("a.html", "html", b"<!"), ("a", "perfetto", b"\n")],
)
def test_an_export_without_a_format_goes_by_the_ending(kymo, generate, name, chosen, start):
    result = kymo("export", short_run(generate).folder, "-o", name)
    assert f"{name} has the format {chosen};" in result.stderr
    assert (kymo.folder / name).read_bytes().startswith(start)


def test_the_summary_leaves_out_a_single_call_that_takes_no_time(kymo, generate):
    timeline = Timeline()
    main = timeline.process().main
    for name, ns in (("frame_dummy", 50), ("solve", 1 * S)):
        with main.call(name):
            main.work(ns)
    folder = generate(timeline).folder
    traced = kymo("report", folder).stdout.split("Traced calls\n")[1].split("\n\n")[0]
    assert "frame_dummy" not in traced and traced.endswith("solve\n(1 of 2 rows)")
    assert "frame_dummy" in kymo("report", folder, "--all").stdout


@pytest.mark.parametrize("servers", ["", "file:///nowhere"])
def test_debuginfod_needs_a_server(kymo, servers):
    result = kymo("run", "--debuginfod", "--dry-run", "--", "true", env={"DEBUGINFOD_URLS": servers})
    assert ("no server to ask" in result.stderr) == (not servers)
