"""Records this process for a while, and gives the summary: by attaching, or from the run that it is part of."""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import shlex
import subprocess
import time
from typing import Protocol

from . import _agent
from ._program import MISSING, find_program

PR_SET_PTRACER = 0x59616D61


class Refusal(Exception):
    """Its text says why nothing can be recorded."""


class Recording(Protocol):
    def finish(self) -> str: ...


def _start(*arguments: str, errors: int = subprocess.STDOUT) -> subprocess.Popen[str]:
    program = find_program()
    if not program:
        raise Refusal(MISSING)
    # A notebook interrupts its kernel's whole process group.
    return subprocess.Popen(
        [program, *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=errors,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
    )


def _allow_ptrace(pid: int) -> None:
    """Where Yama lets only ancestors trace a process, this also lets `pid` and its descendants. 0 takes it back."""
    ctypes.CDLL(None).prctl(PR_SET_PTRACER, ctypes.c_ulong(pid), 0, 0, 0)


class Attachment:
    def __init__(self, options: list[str]) -> None:
        _allow_ptrace(os.getpid())
        # Stopped at first, so that the time of attaching is not in the cell's profile.
        self._process = _start("attach", str(os.getpid()), *options, "--quiet=false", "--start-stopped")
        self._text = ""
        try:
            for line in self._process.stdout or ():
                if line.startswith(f"kymo: attached to {os.getpid()};"):
                    _agent.native = _agent.native or _agent.load()
                    if not _agent.native:
                        raise Refusal("libkymo-python.so cannot be loaded into this interpreter")
                    _agent.native.record(True)
                    return
                self._text += line
        except BaseException:
            self.finish()
            raise
        raise Refusal(self.finish().strip())

    def finish(self) -> str:
        self._process.terminate()
        with self._process:
            self._text += self._process.stdout.read() if self._process.stdout else ""
        _allow_ptrace(0)
        return self._text


class Excerpt:
    """A stretch of the run that is being recorded already."""

    def __init__(self, capture: bytes, origin_ns: int, is_stopped: bool) -> None:
        self._folder = os.path.dirname(os.fsdecode(capture))
        self._origin_ns, self._was_stopped = origin_ns, is_stopped
        if is_stopped:
            _agent.native.record(True)
        self._start_ns = self._now_ns()

    def _now_ns(self) -> int:
        return time.monotonic_ns() - self._origin_ns

    def _started_processes(self) -> list[int]:
        listing = _start("report", self._folder, "--view=processes", "--format=json", errors=subprocess.PIPE)
        with contextlib.suppress(ValueError):  # the summary will say what is wrong
            rows = json.loads(listing.communicate()[0])
            return [row["pid"] for row in rows if row["start_ns"] >= self._start_ns and row["pid"] != listing.pid]
        return []

    def finish(self) -> str:
        end_ns = self._now_ns()
        if self._was_stopped:
            _agent.native.record(False)
        command = ["report", self._folder, f"--from={self._start_ns / 1e9:.6f}", f"--to={end_ns / 1e9:.6f}"]
        command += [f"--process={pid}" for pid in (os.getpid(), *self._started_processes())]
        return _start(*command).communicate()[0]


def record(options: list[str]) -> Recording:
    run = _agent.native.capture() if _agent.native else None
    if run and options:
        raise Refusal(f"kymo is recording this kernel already, so {shlex.join(options)} must be given to that command")
    if run:
        return Excerpt(*run)
    return Attachment(options)
