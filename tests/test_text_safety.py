"""Whatever a name holds, it stays text."""

import csv
import fcntl
import io
import os
import pty
import re
import sqlite3
import struct
import subprocess
import termios

import pytest
from browser import drive

NAMES = [
    "a \"double\", and 'single' quote",
    "</script><script>alert(1)</script><!--",
    "<img src=x onerror=alert(1)>",
    "two\nlines",
    "\x1b]0;title\x07\x1b[2Jescape\x9b2J",
    "=1+cmd|' calc'!A0",
    "'); drop table slices; --",
    "wider than the terminal " * 4 + "is",
]
BROKEN = os.fsdecode(b"broken\xff\xc3")
WIDTH = 110
VIEWS = ("functions", "tree", "files", "counters", "threads", "processes", "findings")


@pytest.fixture
def run(kymo, build):
    return kymo.record(build("hostile.c"), *NAMES, BROKEN)


def test_json_and_csv(kymo, run):
    assert {*NAMES, "broken\ufffd\ufffd"} <= run.functions().names()
    for view in VIEWS:
        rows = list(csv.reader(io.StringIO(kymo("report", run.folder, "--view", view, "--format", "csv").stdout)))
        assert len(rows) == len(run.view(view)) + 1
        assert {len(row) for row in rows} == {len(rows[0])}
        assert not [cell for row in rows for cell in row if cell.startswith("=")]


def test_terminal(kymo, run):
    texts = [run.result.stderr, *(kymo("report", run.folder, "--view", view, "--all").stdout for view in VIEWS)]
    texts += [
        kymo("query", run.folder, "select * from slices").stdout,
        kymo("diff", run.folder, run.folder, "--all").stdout,
    ]
    for text in texts:
        assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]|^lines", text, re.M)


def test_sql(kymo, run):
    assert kymo("export", run.folder, "--format", "sqlite", "-o", "run.db").returncode == 0
    database = sqlite3.connect(kymo.folder / "run.db")
    for table, column in (("functions", "name"), ("slices", "name"), ("arguments", "value"), ("readings", "name")):
        assert {*NAMES, "broken\ufffd\ufffd"} <= {name for (name,) in database.execute(f"select {column} from {table}")}


def test_html(kymo, run):
    assert kymo("export", run.folder, "--format", "html", "-o", "page.html").returncode == 0
    text = drive("look", kymo.folder / "page.html")["text"]
    assert all(name in text for name in NAMES[:3])


def on_terminal(kymo, *arguments, **env):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, WIDTH, 0, 0))
    command = [kymo.program, *arguments]
    process = subprocess.Popen(command, stdout=theirs, stderr=theirs, env={**os.environ, "TERM": "xterm", **env})
    os.close(theirs)
    output = b""
    with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError, match="Input/output"):
        while True:
            output += terminal.read(4096)
    assert process.wait() == 0
    return output.decode()


def test_colour_and_width(kymo, run):
    assert "\x1b[" in on_terminal(kymo, "report", run.folder, NO_COLOR="")
    plain = on_terminal(kymo, "report", run.folder, "--view", "functions", NO_COLOR="1")
    assert "\x1b" not in plain
    assert max(map(len, plain.splitlines())) <= WIDTH
    assert max(map(len, kymo("report", run.folder, "--view", "functions").stdout.splitlines())) > WIDTH
