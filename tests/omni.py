"""Runs Omnitrace's commands as its users do, after sourcing setup-env.sh."""

import json
import os
import subprocess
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
