"""Finds kymo's agent in this process, and loads the library that belongs to it."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from typing import Any


def load() -> Any:
    if sys.implementation.name != "cpython":
        return None
    try:
        with open("/proc/self/maps", "rb") as maps:
            agent = next((line for line in maps if line.endswith(b"/libkymo.so\n")), None)
        if not agent:
            return None
        path = os.path.join(os.path.dirname(os.fsdecode(agent[agent.index(b"/") :])), "libkymo-python.so")
        loader = ExtensionFileLoader("kymo._native", path)
        return loader.create_module(ModuleSpec("kymo._native", loader, origin=path))
    except (OSError, ImportError):
        return None


native: Any = load()
"""None without the agent. %%kymo sets it when that comes later."""
