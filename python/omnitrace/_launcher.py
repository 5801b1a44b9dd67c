"""omnitrace-python: runs a script as the interpreter would, with its calls traced."""

from __future__ import annotations

import argparse
import builtins
import os
import re
import sys
from contextlib import nullcontext
from types import ModuleType

from ._config import config
from ._runtime import State, initialize, variable
from .profiler import FakeProfiler, Profiler

FILTERS = {"I": "include", "E": "exclude", "R": "restrict"}
LABELS = {"args": "include_args", "file": "include_filename", "line": "include_line"}
SWITCHES = {
    "full_filepath": (["-F", "--full-filepath"], "labels have whole paths"),
    "trace_c": (["--trace-c"], "trace calls of C functions too"),
    "annotate_trace": (["-a", "--annotate-trace"], "put each call's place and sizes on its slice"),
}


def _truth(text: str) -> bool:
    return text.lower() not in ("0", "off", "false", "no", "n", "f")


def _pattern(text: str) -> str:
    try:
        return re.compile(text).pattern
    except re.error as error:
        raise argparse.ArgumentTypeError(f"'{text}' is no pattern: {error}") from None


def _parser(version: str) -> argparse.ArgumentParser:
    name = f"{State.product.command}-python"
    parser = argparse.ArgumentParser(name, f"{name} [OPTIONS] -- SCRIPT [ARGUMENT]...", allow_abbrev=False)
    add = parser.add_argument
    add("--version", action="version", version=f"{name}: this is kymo {version}".rstrip())
    add("-b", "--builtin", action="store_true", help="trace only what is under @profile")
    add("-c", "--config", help="one more config file")
    add("-s", "--setup", help="a script to run first, untraced")
    add("-v", "--verbosity", type=int, default=0, help="accepted, with no effect")
    add("--label", nargs="*", default=[], choices=LABELS, help="what labels have beside the name")
    for target, (flags, description) in SWITCHES.items():
        add(*flags, dest=target, nargs="?", type=_truth, const=True, default=False, metavar="BOOL", help=description)
    for letter, verb in FILTERS.items():
        for prefix, kind in (("-", "function"), ("-M", "module")):
            flags = [prefix + letter, f"--{kind}-{verb}"]
            add(*flags, dest=f"{verb}_{kind}s", nargs="+", type=_pattern, default=[], metavar="REGEX")
    return parser


def _run(path: str, profiler: Profiler | None) -> None:
    with open(path, "rb") as source:
        code = compile(source.read(), os.path.abspath(path), "exec")
    module = sys.modules["__main__"] = ModuleType("__main__")
    module.__file__ = path
    with profiler or nullcontext():
        exec(code, vars(module))


def main(version: str = "") -> None:
    words = sys.argv[1:]
    split = words.index("--") if "--" in words and words[0].startswith("-") else None
    has_options = bool(words) and words[0].startswith("-")
    parser = _parser(version)
    options = parser.parse_args(words[:split] if has_options else [])
    command = words[split + 1 :] if split is not None else [] if has_options else words
    if not command:
        parser.error("name the script to run")
    for path in (command[0], options.setup):
        if path and not os.access(path, os.R_OK):
            parser.error(f"cannot read {path}")
    for name, value in vars(options).items():
        if hasattr(config, name):
            setattr(config, name, value)
    for label in options.label:
        setattr(config, LABELS[label], True)
    if options.config:
        os.environ[variable("CONFIG_FILE")] = f"{os.environ.get(variable('CONFIG_FILE'), '')}:{options.config}"

    vars(builtins).update(profile=Profiler(), trace=Profiler(), noprofile=FakeProfiler(), notrace=FakeProfiler())
    sys.argv[:] = command
    sys.path[0] = os.path.dirname(os.path.realpath(command[0]))
    initialize(command)
    if options.setup:
        _run(options.setup, None)
    _run(command[0], None if options.builtin else Profiler())
