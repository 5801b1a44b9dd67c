import re
import subprocess
from xml.etree import ElementTree

import pytest
from harness import execute, line_of, need, wait_until

ALL = {"large", "small", "calls_small", "through_pointer", "with_loops"}


@pytest.fixture
def sizes(build):
    return build("sizes.cpp")


@pytest.mark.parametrize(
    ("flags", "chosen"),
    [
        ([], {"large"}),
        (["-i", "0"], ALL),
        (["-r", "4000"], {"large"}),
        (["-i", "0", "--linkage", "weak"], {"weak_one"}),
        (["-I", "^small$"], {"large", "small"}),
        (["-R", "small"], {"small", "calls_small"}),
        (["-R", "small", "-E", "^calls"], {"small"}),
        (["-MR", r"sizes\.cpp", "-R", "small"], {*ALL, "weak_one"}),
        (["-MI", "sizes.cpp", "-ME", "sizes"], set()),
        (["--caller-include", "^small$"], {"large", "calls_small", "with_loops"}),
        (["--dynamic-callsites"], {"large", "through_pointer"}),
        (["--min-instructions-loop", "4"], {"large", "with_loops"}),
        (["-i", "0", "--instruction-exclude", "^call"], {"large", "small"}),
    ],
)
def test_rules(omni, sizes, flags, chosen):
    omni("instrument", "--simulate", "-o", "unused", *flags, "--", sizes)
    assert omni.listed("instrumented") == chosen
    assert omni.listed("excluded") == omni.listed("available") - chosen
    assert not (omni.folder / "unused").exists()


def test_lists(omni, sizes):
    flags = ["--simulate", "--print-format", "txt", "xml", "--print-instrumented", "pair+", "--label", "line", "args"]
    result = omni("instrument", *flags, "-v", "2", "--caller-include", "^small$", "-ME", r"\.so", "--", sizes)
    assert "[function][Forcing] caller-include-regex :: 'calls_small'" in result.stderr
    line = line_of("sizes.cpp", "void large()")
    assert f"[instrumented] [sizes.cpp] --> [large() [sizes.cpp:{line}]][" in result.stdout
    table = (omni.out / "instrumentation/instrumented.txt").read_text()
    assert re.search(r"^ +0x\w+ +\d{4,} +\d{4} +\d\.\d\d +global +default +sizes.cpp +large ", table, re.M)
    assert len(ElementTree.parse(omni.out / "instrumentation/instrumented.xml").findall(".//module_functions/*")) == 3


def test_rewrite_with_defaults(omni, sizes):
    omni("instrument", "-o", "app.inst", "--env", "OMNITRACE_PERFETTO_BUFFER_SIZE_KB=5120000", "--", sizes)
    for command, size in ((["omnitrace-run", "--trace-buffer-size=200000", "--"], 200_000), ([], 5_120_000)):
        assert omni.run(*command, "./app.inst").stdout == "done\n"
        settings = omni.json("metadata.json")["omnitrace"]["metadata"]["settings"]
        assert settings["OMNITRACE_PERFETTO_BUFFER_SIZE_KB"]["value"] == size
        assert settings["OMNITRACE_USE_SAMPLING"]["value"] is False
        assert omni.sql("select name, depth, category from slice") == [[("app.inst", 0, "host"), ("large", 1, "host")]]
    assert omni.kymo.record(omni.folder / "app.inst").functions().calls()["large()"] == 1


def test_rewrite_with_nothing_chosen(omni):
    omni("instrument", "-o", "--", "echo")
    assert omni("run", "-P", "--", "./echo", "words").stdout == "words\n"
    assert omni.rows() == [("echo", 1, 0)]


def test_rewrite_library(omni):
    need("sqlite3")
    library = "/usr/lib/x86_64-linux-gnu/libsqlite3.so.0"
    omni("instrument", "-R", "^sqlite3_", "-o", "lib/libsqlite3.so.0", "--", library)
    for launcher in (["omnitrace-run", "--"], []):
        command = [*launcher, "sqlite3", ":memory:", "select 6 * 7"]
        assert omni.run(*command, profile="on", env={"LD_LIBRARY_PATH": "lib"}).stdout == "42\n"
        calls = omni.calls()
        assert calls["sqlite3_step"] == 2
        assert {name.partition("_")[0] for name in calls} == {"sqlite3"}
        (omni.out / "wall_clock.json").unlink()


def test_launch_with_loops(omni, sizes):
    flags = ["-ME", r"^(libhsa-runtime64|libz\.so)", "-l", "-I", "with_loops", "^small$"]
    assert omni("instrument", *flags, "--", sizes, profile="on").stdout == "done\n"
    line = line_of("sizes.cpp", "i++)")
    assert omni.rows() == [
        ("sizes", 1, 0),
        ("large", 1, 1),
        ("small", 1, 1),
        ("with_loops", 1, 1),
        (f"with_loops [{{{line}}}-{{{line + 2}}}]", 1, 2),
        ("small", 9, 3),
    ]


def test_coverage(omni, build):
    program = build("causes.c", "-fopenmp")
    flags = ["-M", "coverage", "-R", "^(compute|tiny_writes|tiny_reads)$"]
    result = omni("instrument", *flags, "--", program, "tiny_reads", "healthy")
    assert re.search(r"\[\d+\] function coverage ::  66.67%", result.stderr)
    assert (omni.out / "coverage.txt").read_text().splitlines()[-1].split()[::2] == ["0", "tiny_writes"]
    script = (
        "from omnitrace import coverage as c; _, d = c.load('out/coverage.json'); d = c.concat(d, d); "
        "c.save(c.get_summary(d), d, 'both.json'); s, d = c.load('both.json'); "
        "print(s.get_uncovered_functions(), c.get_top(d)[0].count)"
    )
    assert omni.run("python3", "-c", script).stdout == "{'tiny_writes'} 2\n"
    omni("instrument", *flags, "--coverage", "basic_block", "--", program, "tiny_reads", "healthy")
    summary = omni.json("coverage.json")["omnitrace"]["coverage"]["summary"]
    assert summary["size"] > summary["count"] > 2


def test_attach(omni, build):
    server = subprocess.Popen([build("server.c")], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    pid = server.stdout.readline().strip()
    env = {**omni.env, "OMNITRACE_PROFILE": "on"}
    command = ["omnitrace-instrument", "-R", "serve_request", "-p", pid, "--", "server"]
    tool = subprocess.Popen(command, cwd=omni.folder, env=env, stderr=subprocess.PIPE, text=True)
    try:
        wait_until(
            lambda: any(
                "serve_request" in execute([omni.kymo.program, "report", path]).stdout
                for path in omni.folder.rglob("*.kymo")
            )
        )
    finally:
        server.communicate()
    assert "wall_clock" in tool.communicate()[1]
    assert "|_serve_request" in next(omni.folder.rglob("wall_clock-*.txt")).read_text()
