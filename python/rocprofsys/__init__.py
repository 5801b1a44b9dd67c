"""The package `omnitrace`, under the tool's later name."""

from __future__ import annotations

import sys

from omnitrace import *  # noqa: F403
from omnitrace import _runtime, coverage, profiler, user

_runtime.State.product = _runtime.Product("rocprof-sys", "rocprofsys")
sys.modules.update({f"{__name__}.{module.__name__.split('.')[1]}": module for module in (coverage, profiler, user)})
