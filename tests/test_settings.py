import json
import re

import pytest
from harness import MS, ROOT, assert_refused


def test_precedence(kymo):
    config = kymo.folder / "kymo.conf"
    config.write_text("# rates\nsampling-freq = 11\n")
    variable = {"KYMO_SAMPLING_FREQ": "22"}
    assert kymo.record("true", flags=["-c", config]).health()["sampling_hz"] == 11
    assert kymo.record("true", env={"KYMO_CONFIG_FILE": str(config)}).health()["sampling_hz"] == 11
    assert kymo.record("true", flags=["-c", config], env=variable).health()["sampling_hz"] == 22
    assert kymo.record("true", flags=["-f", "33", "-c", config], env=variable).health()["sampling_hz"] == 33


def test_written_config_reads_back(kymo):
    config = kymo.folder / "written.conf"
    assert kymo("avail", "--write-config", config, env={"KYMO_SAMPLING_FREQ": "44"}).returncode == 0
    assert kymo.record("true", flags=["-c", config]).health()["sampling_hz"] == 44
    config.write_text(re.sub(r"^#(?=\w)", "", config.read_text(), flags=re.M))
    assert kymo.record("true", flags=["-c", config]).health()["sampling_hz"] == 44
    assert_refused(kymo("avail", "--write-config", config), 2, "exists")


def test_manual_lists_every_setting(kymo):
    manual = (ROOT / "docs" / "settings.md").read_text()
    for row in json.loads(kymo("avail", "--format", "json").stdout):
        assert f"`{row['name']}`" in manual, "run scripts/update-settings-page"
        assert row["description"] in manual, "run scripts/update-settings-page"


@pytest.mark.parametrize(
    "flags, env, words",
    [
        (["--sampling-frequ", "9"], {}, "--sampling-freq?"),
        (["-f", "fast"], {}, "fast"),
        (["-f", "20000"], {}, "10000"),
        (["--overhead", "-1"], {}, "-1"),
        (["--export", "perfeto"], {}, "perfetto"),
        (["-I", "a("], {}, "a("),
        (["-c", "absent.conf"], {}, "absent.conf"),
        ([], {"KYMO_SAMPLNG_FREQ": "9"}, "KYMO_SAMPLING_FREQ"),
        ([], {"KYMO_DELAY": "soon"}, "KYMO_DELAY"),
    ],
)
def test_bad_settings(kymo, flags, env, words):
    assert_refused(kymo("run", *flags, "--", "touch", "ran", env=env), 2, words)
    assert not list(kymo.folder.iterdir())


def test_bad_config_names_the_line(kymo):
    (kymo.folder / "bad.conf").write_text("delay = 1\nduraton = 2\n")
    assert_refused(kymo("run", "-c", "bad.conf", "--", "true"), 2, "bad.conf:2", "duration")


@pytest.mark.alone
def test_delay_duration_and_repeat(kymo):
    def blocked_ns(*flags):
        return kymo.record("sleep", "1.5", flags=flags).view("threads")[0]["blocked_ns"]

    assert blocked_ns("--delay", "1") == pytest.approx(500 * MS, abs=200 * MS)
    assert blocked_ns("--duration", "500ms") == pytest.approx(500 * MS, abs=200 * MS)
    assert blocked_ns("--delay", "0.25", "--duration", "0.25", "--repeat", "2") == pytest.approx(500 * MS, abs=200 * MS)


def test_probes_keep_to_the_window(kymo, build):
    calls = kymo.trace(build("shares.c"), flags=["--delay", "0.4"]).functions().calls()
    assert "sixty" not in calls
    assert calls["ten"] == calls["napper"] == 1


@pytest.mark.parametrize(
    "flags, reason", [(["-f", "0"], "sampling was off"), (["--delay", "100"], "recording was off"), (["-f", "1"], "")]
)
def test_an_empty_profile_says_why(kymo, flags, reason):
    run = kymo.record("true", flags=flags)
    assert bool(run.functions()) or f"the profile is empty: {reason}" in run.result.stderr


@pytest.mark.parametrize("command", ["run", "attach", "rewrite", "report", "export", "avail", "doctor"])
def test_help_fits_on_a_screen(kymo, command):
    lines = kymo(command, "--help").stdout.splitlines()
    assert lines[0].startswith(f"usage: kymo {command}")
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 100
    assert command in kymo("--help").stdout


def test_unknown_command(kymo):
    assert_refused(kymo("reprot"), 2, "report")


def test_doctor(kymo, build):
    assert "a trial run worked" in kymo("doctor").stdout
    denied = kymo("doctor", wrapper=[build("forbid.c"), 298])
    assert denied.returncode == 0
    assert re.search(r"limited +sampling .*perf_event_open", denied.stdout)
