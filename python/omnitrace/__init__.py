"""kymo's stand-in for Omnitrace's Python package. Its first use starts a recording, which ends with the process."""

from __future__ import annotations

from . import coverage, profiler, user
from ._runtime import finalize, initialize, is_finalized, is_initialized
from .profiler import Config, FakeProfiler, Profiler, config, noprofile, profile

__all__ = [
    "Config",
    "FakeProfiler",
    "Profiler",
    "config",
    "coverage",
    "finalize",
    "initialize",
    "is_finalized",
    "is_initialized",
    "noprofile",
    "profile",
    "profiler",
    "user",
]
