"""Runs Omnitrace's commands as its users do, after sourcing setup-env.sh."""

import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from harness import Rows, Run, execute

PLAIN_NAMES = {"OMNITRACE_TIME_OUTPUT": "off", "OMNITRACE_USE_PID": "off", "OMNITRACE_OUTPUT_PATH": "out"}


def sourced(script):
    output = subprocess.check_output(["bash", "-c", 'source "$0" && env -0', script], text=True)
    return dict(entry.split("=", 1) for entry in output.split("\0") if entry)


class Omnitrace:
    def __init__(self, kymo):
        self.kymo, self.folder, self.prefix = kymo, kymo.folder, kymo.program.parents[1]
        self.env = {**sourced(self.prefix / "share/omnitrace/setup-env.sh"), "HOME": str(kymo.folder)}
        # Never a daemon of the machine's.
        self.env["PERFETTO_PRODUCER_SOCK_NAME"] = str(kymo.folder / "producer")
        self.out = self.folder / "out"

    def run(self, *command, status=0, plain=True, env=None, **settings):
        """Settings are given in lower case, and without their prefix."""
        variables = {f"OMNITRACE_{name.upper()}": str(value) for name, value in settings.items()}
        whole = {**self.env, **(PLAIN_NAMES if plain else {}), **variables, **(env or {})}
        result = execute(["env", *command], cwd=self.folder, env=whole)
        assert status in (result.returncode, None), result.stderr
        return result

    def __call__(self, tool, *arguments, **options):
        return self.run(f"omnitrace-{tool}", *arguments, **options)

    def json(self, name):
        return json.loads((self.out / name).read_text())

    def rows(self, component="wall_clock", file=None):
        """Name, calls and depth of each."""
        graph = self.json(file or f"{component}.json")["timemory"][component]["ranks"][0]["graph"]
        return [(label_of(row), row["entry"]["laps"], row["depth"]) for row in graph]

    def sums(self, component, file=None):
        graph = self.json(file or f"{component}.json")["timemory"][component]["ranks"][0]["graph"]
        return {label_of(row): row["stats"]["sum"] for row in graph}

    def calls(self):
        totals = {}
        for name, laps, _ in self.rows():
            totals[name] = totals.get(name, 0) + laps
        return totals

    def listed(self, name):
        lists = self.json(f"instrumentation/{name}.json")["omnitrace"]
        return Rows(lists[f"{name}_module_functions"]["module_functions"]).names("function")

    def sql(self, *queries, trace="perfetto-trace.proto"):
        return Run(self.kymo, self.out).sql(*queries, trace=self.out / trace)

    def link_flags(self, product="omnitrace"):
        return ("-I", str(self.prefix / "include"), f"-L{self.prefix}/lib", f"-l{product}-user")


def label_of(row):
    label = row["prefix"].split(">>> ", 1)[1]
    return label.lstrip()[2:] if row["depth"] else label


def names_in(folder):
    return {str(Path(top, name).relative_to(folder)) for top, _, names in os.walk(folder) for name in names}


class Successor(Omnitrace):
    """The commands of ROCm Systems Profiler."""

    def run(self, *command, plain=True, env=None, status=0, **settings):
        given = {**({"time_output": "off", "use_pid": "off", "output_path": "out"} if plain else {}), **settings}
        variables = {f"ROCPROFSYS_{name.upper()}": str(value) for name, value in given.items()}
        shutil.rmtree(self.out, ignore_errors=True)
        return super().run(*command, status=status, plain=False, env={**variables, **(env or {})})

    def __call__(self, tool, *arguments, **options):
        return self.run(f"rocprof-sys-{tool}", *arguments, **options)

    def written(self):
        return names_in(self.out) - {"capture.kymo", "metadata.json", "functions.json"}

    def query(self, text, database="rocpd.db"):
        with closing(sqlite3.connect(f"file:{self.out / database}?mode=ro", uri=True)) as connection:
            return connection.execute(text).fetchall()

    def column(self, text, **options):
        return [row[0] for row in self.query(text, **options)]

    def settings(self):
        """Those of the last run."""
        found = self.json("metadata.json")["rocprofiler-systems"]["metadata"]["settings"]
        return {name.removeprefix("ROCPROFSYS_"): setting["value"] for name, setting in found.items()}
