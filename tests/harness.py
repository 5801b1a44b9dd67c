"""Runs kymo as a user would, and reads what it leaves."""

import fcntl
import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PROGRAMS = ROOT / "tests" / "programs"
# Where downloads are kept. The variable is taken out of each test's environment, since it is not one of kymo's.
CACHE_HOME = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
TOOL_CACHE = Path(os.environ.get("KYMO_TOOL_CACHE") or CACHE_HOME / "kymo-tools")
TIMEOUT_S = 120
MS = 1_000_000
TRACED = "from (select * from slice where category is null or category not in ('sample', 'blocked'))"


def lacking(what):
    """Skips on a user's machine; CI must have everything."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"{what} is missing")
    pytest.skip(f"{what} is missing")


def need(*tools):
    for tool in tools:
        if not (shutil.which(tool) or Path(tool).exists()):
            lacking(tool)


def execute(command, **options):
    options.setdefault("timeout", TIMEOUT_S)
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    if "env" in options:
        options["env"] = {**os.environ, **options["env"]}
    return subprocess.run([str(word) for word in command], capture_output=True, text=True, errors="replace", **options)


def perfetto_sql(*arguments):
    command = [ROOT / "tests/tools/perfetto-sql", *arguments]
    return execute(command, env={"KYMO_TOOL_CACHE": str(TOOL_CACHE)}, timeout=600)


def conda_prefix(*packages):
    """Installs them from conda-forge once."""
    need("micromamba")
    cache = TOOL_CACHE
    prefix = cache / "+".join(packages).replace("=", "-")
    cache.mkdir(parents=True, exist_ok=True)
    with open(cache / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "installed").exists():
            shutil.rmtree(prefix, ignore_errors=True)
            result = execute(["micromamba", "create", "-yq", "-p", prefix, "-c", "conda-forge", *packages], timeout=900)
            if result.returncode:
                lacking(f"{' '.join(packages)} ({result.stderr[-200:]})")
            (prefix / "installed").touch()
    return prefix


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def assert_refused(result, status, *words):
    """One line that names the cause."""
    assert result.returncode == status, result.stderr
    assert len(result.stderr.splitlines()) == 1, result.stderr
    for word in words:
        assert str(word) in result.stderr


def told(result):
    """The figures that a program printed with tell_ns."""
    return {name: int(value) for name, value in re.findall(r"(?m)^(\S+) (-?\d+)$", result.stdout)}


def line_of(source, text):
    lines = (PROGRAMS / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(text))


class Rows(list):
    def named(self, name, column="name"):
        found = [row for row in self if row[column] == name]
        assert len(found) == 1, f"{len(found)} rows for {name} among {[row[column] for row in self][:40]}"
        return found[0]

    def names(self, column="name"):
        return {row[column] for row in self}

    def calls(self, with_io=False):
        return {row["name"]: row["calls"] for row in self if row["calls"] and (with_io or row.get("source") != "io")}


class Run:
    def __init__(self, kymo, folder, result=None):
        self.kymo, self.folder, self.result = kymo, Path(folder), result

    @property
    def capture(self):
        (path,) = self.folder.glob("*.kymo")
        return path

    def view(self, name, *options):
        result = self.kymo("report", self.folder, "--view", name, "--format", "json", *options)
        assert result.returncode == 0, result.stderr
        return Rows(json.loads(result.stdout))

    def functions(self, *options):
        return self.view("functions", *options)

    def health(self):
        rows = self.view("health")
        notes = " ".join(row["value"] for row in rows if row["name"] == "note")
        return {**{row["name"]: row["value"] for row in rows}, "notes": notes}

    def paths(self, *options):
        """The tree's rows, by their path from the root."""
        by_id, by_path = {None: ()}, {}
        for row in self.view("tree", *options):
            by_id[row["id"]] = (*by_id[row["parent"]], row["name"])
            by_path[by_id[row["id"]]] = row
        return by_path

    def export(self, trace):
        assert self.kymo("export", self.folder, "--format", "perfetto", "-o", trace).returncode == 0
        return trace

    def sql(self, *queries, trace=None):
        """Loads the trace in Perfetto's own processor, which must find nothing wrong.

        A sample can fall into any function and draw a slice of its name. The table `traced` has only the others.
        """
        need("node", "micromamba")
        trace = trace or self.export(self.folder / "full.pftrace")
        separated = [part for query in queries for part in (query.replace("from traced", TRACED), "select '----'")]
        result = perfetto_sql("--check", "--no-header", trace, *separated)
        assert result.returncode == 0, result.stderr
        parts = result.stdout.split("----\n")[:-1]
        return [[tuple(map(typed, line.split("\t"))) for line in part.splitlines() if line] for part in parts]


def typed(cell):
    for convert in (int, float):
        try:
            return convert(cell)
        except ValueError:
            pass
    return None if cell == "\\N" else cell


class Kymo:
    def __init__(self, program, folder):
        self.program, self.folder, self.runs = Path(program), Path(folder), 0

    def __call__(self, *arguments, **options):
        options.setdefault("cwd", self.folder)
        return execute([*options.pop("wrapper", ()), self.program, *arguments], **options)

    def next_run(self):
        self.runs += 1
        return Run(self, self.folder / f"run-{self.runs}")

    def record(self, *command, flags=(), status=0, **options):
        run = self.next_run()
        run.result = self("run", "-o", run.folder, "--export", "none", *flags, "--", *command, **options)
        assert status in (run.result.returncode, None), run.result.stderr
        return run

    def trace(self, *command, flags=(), **options):
        return self.record(*command, flags=("--instrument", "--overhead", "off", *flags), **options)

    def start(self, *arguments, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([self.program, *map(str, arguments)], text=True, cwd=self.folder, **pipes, **options)

    def rewrite(self, binary, *flags, name=None):
        output = self.folder / (name or f"{Path(binary).name}.inst")
        result = self("rewrite", "-o", output, *flags, "--", binary)
        assert result.returncode == 0, result.stderr
        return output
