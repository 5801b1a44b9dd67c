"""Compiles and runs so many functions, each with a name of its own, and then one that takes long."""

import sys
import time


def run(name: str, body: str) -> None:
    scope = {"time": time}
    exec(f"def {name}():\n    {body}\n{name}()", scope)


for number in range(int(sys.argv[1])):
    run(f"made_{number}", "sum(range(2000))")
run("late", "sum(1 for _ in range(5_000_000))")
