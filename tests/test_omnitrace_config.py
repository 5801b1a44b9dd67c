"""Settings from every source, config files as people save them, and omnitrace-avail."""

import csv
import json
import re

import pytest
from harness import assert_refused

LINES = ["sampling_freq = 77", "output_prefix = my größe/"]
# Each is as good for Omnitrace's settings as for kymo's own.
SAVED_AS = {
    "clean": lambda lines: "\n".join([*lines, ""]).encode(),
    "no final newline": lambda lines: "\n".join(lines).encode(),
    "CRLF": lambda lines: "\r\n".join([*lines, ""]).encode(),
    "CR": lambda lines: "\r".join(lines).encode(),
    "mark": lambda lines: "\n".join(lines).encode("utf-8-sig"),
    "UTF-16": lambda lines: "\r\n".join(lines).encode("utf-16"),
    "UTF-16, big-endian": lambda lines: ("\ufeff" + "\n".join(lines)).encode("utf-16-be"),
    "tabs": lambda lines: "\n".join("\t" + line.replace(" = ", "\t=\t") + "\t" for line in lines).encode(),
    "no-break spaces": lambda lines: "\n".join(lines).replace(" = ", "\xa0=\xa0").encode(),
    "comments": lambda lines: "\n".join(f"# it's so\n{line} #as it's agreed" for line in lines).encode(),
    "quotes": lambda lines: "\n".join(
        line.replace("= ", f"= {quote}") + quote for line, quote in zip(lines, "'\"")
    ).encode(),
    "case": lambda lines: "\n".join(line.split()[0].title() + line[line.index(" ") :] for line in lines).encode(),
}


def values(omni, **options):
    output = omni("avail", "--advanced", "--csv", plain=False, **options).stdout
    return {row[0].partition("_")[2]: re.sub(r"\.0$", "", row[1]) for row in csv.reader(output.splitlines()) if row}


def write(omni, name, text):
    (omni.folder / name).write_text(text)
    return name


@pytest.mark.parametrize("way", SAVED_AS)
def test_files_as_people_save_them(omni, way):
    path = omni.folder / "mein ördner.cfg"
    path.write_bytes(SAVED_AS[way](LINES))
    found = values(omni, config_file=path)
    assert (found["SAMPLING_FREQ"], found["OUTPUT_PREFIX"]) == ("77", "my größe/")
    path.write_bytes(SAVED_AS[way]([line.replace("output_prefix", "output") for line in LINES]))
    rows = json.loads(omni.kymo("avail", "--format", "json", "-c", path).stdout)
    assert {("sampling-freq", "77"), ("output", "my größe/")} <= {(row["name"], row["value"]) for row in rows}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (
            "sampling-freq = 77".encode("utf-16-le"),
            ":1: this is not a text file: it holds zero bytes; save it as UTF-8",
        ),
        ("sampling-freq = 77\n#".encode("utf-16")[:-1], ":2: this is broken UTF-16"),
    ],
    ids=["no mark", "cut short"],
)
def test_unsound_utf16_is_refused(kymo, content, cause):
    (kymo.folder / "wide.cfg").write_bytes(content)
    assert_refused(kymo("avail", "-c", "wide.cfg"), 2, "wide.cfg" + cause)


def test_variables_includes_and_precedence(omni):
    write(omni, "inner.cfg", "OMNITRACE_SAMPLING_DELAY 3\nOMNITRACE_CONFIG_FILE = outer.cfg\n$RATE = 1\nwidth = $RATE")
    write(
        omni,
        "outer.cfg",
        "$RATE = 50\nOMNITRACE_SAMPLING_FREQ = ${RATE}0\nOMNITRACE_CONFIG_FILE = inner.cfg\n"
        "precision = 1\nmax_width = 1\n"
        "OMNITRACE_OUTPUT_PATH = $env:PLACE/%tag%$env:UNSET\n"
        "OMNITRACE_USE_PERFETTO = off\nOMNITRACE_ERT_MIN_WORKING_SIZE = 4",
    )
    write(omni, "later.json", '{"omnitrace": {"settings": {"OMNITRACE_PRECISION": {"value": 2}}}}')
    found = values(omni, config_file="outer.cfg:later.json", max_width=9, env={"PLACE": "there"})
    expected = {"SAMPLING_FREQ": "500", "SAMPLING_DELAY": "3", "WIDTH": "50", "PRECISION": "2", "MAX_WIDTH": "9"}
    assert {**expected, "OUTPUT_PATH": "there/%tag%", "TRACE": "off"}.items() <= found.items()
    write(omni, ".omnitrace.cfg", "max_depth = 5")
    assert [values(omni, **given)["MAX_DEPTH"] for given in ({}, {"config_file": ""})] == ["5", "65535"]


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.cfg", "\nOMNITRACE_SAMPLING_FRQ = 5", ["a.cfg:2", "OMNITRACE_SAMPLING_FREQ"]),
        ("a.cfg", "sampling_freq = often", ["a.cfg:1", "often"]),
        ("a.cfg", "\n\nsampling_cpus = 3-1", ["a.cfg:3", "3-1"]),
        ("a.cfg", "timing_units = fortnights", ["a.cfg:1", "fortnights"]),
        ("a.cfg", 'output_path = "open', ["a.cfg:1", "quote"]),
        ("a.cfg", "output_path = $HOME", ["a.cfg:1", "$env:HOME"]),
        ("a.cfg", "config_file = absent.cfg", ["a.cfg:1", "absent.cfg"]),
        ("a.cfg", "trace = on\n\0", ["a.cfg:2", "zero"]),
        ("a.json", '{"omnitrace":\n{"settings": {]}}', ["a.json:2"]),
        ("a.json", '{"omnitrace": {"settings": {\n"OMNITRACE_WIDTH": {"value": "x"}}}}', ["a.json:2", "WIDTH"]),
        ("a.xml", "<timemory_xml>\n<omnitrace></timemory_xml>", ["a.xml:2", "mismatched"]),
    ],
)
def test_wrong_files(omni, name, text, words):
    assert_refused(omni("run", "--", "true", config_file=write(omni, name, text), status=None), 2, *words)


def test_nothing_is_ignored_in_silence(omni):
    config = write(omni, "a.cfg", "trace = maybe\nwidth = 1\nwidth = 2\nstrange = 1")
    given = {"config_file": config, "strict_config": "off", "causal_random_seed": 5, "sampling_frq": 1}
    errors = omni("run", "-C", "PAPI_NO_SUCH", "--", "true", **given, ci_timeout=5, thread_pool_size=0).stderr
    warnings = [line for line in errors.splitlines() if "warning" in line]
    words = ["SAMPLING_FRQ", "a.cfg:1", "a.cfg:3", "a.cfg:4", "CAUSAL_RANDOM_SEED", "PAPI_NO_SUCH"]
    assert [word for word, warning in zip(words, warnings) if word in warning] == words
    assert not re.search("CI_TIMEOUT|THREAD_POOL", errors)


def test_generated_files_are_read_back(omni):
    result = omni("avail", "-G", "omnitrace.cfg", "--all", plain=False, sampling_freq=12.5)
    assert "Outputting text configuration file 'omnitrace.cfg'..." in result.stdout
    assert_refused(omni("avail", "-G", "omnitrace.cfg", status=None), 1, "--force")
    omni("avail", "-G", "omnitrace.cfg", "-F", "json", "xml", "--all", plain=False, sampling_freq=12.5)
    omni("run", "-c", "omnitrace.cfg", "--", "true")
    expected = values(omni, sampling_freq=12.5)
    for name in ("omnitrace.cfg", "omnitrace.json", "omnitrace.xml"):
        assert {**values(omni, config_file=name), "CONFIG_FILE": ""} == expected
    assert values(omni, config_file="out/metadata.json")["SAMPLING_FREQ"] == "12.5"


def test_avail(omni):
    assert re.search(
        r"\| +COMPONENT +\|\n\|-+\|\n\| wall_clock \|\n\|-+\|", omni("avail", "-r", "wall_clock", "-CA").stdout
    )
    everything = omni("avail", "--all", "--csv", "--csv-separator", "#").stdout
    assert re.search(
        "COMPONENT#AVAILABLE#.*ENVIRONMENT VARIABLE#VALUE#.*HARDWARE COUNTER#DEVICE#.*task-clock#", everything, re.S
    )
    filtered = omni("avail", "-b", "--csv", "-r", "USE_", "~ROC", "-c", "settings::mpi").stdout
    assert [line.split(",")[0] for line in filtered.split("\n") if line] == [
        "ENVIRONMENT VARIABLE",
        "OMNITRACE_USE_MPIP",
    ]
    assert re.search(r"%tag% +\| solver ", omni("avail", "--list-keys", "--expand-keys", "-t", "solver").stdout)
