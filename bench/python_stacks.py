"""What Python's frames add to a sample, and how kymo compares with py-spy."""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path
from typing import Callable

from commands import KYMO, RECORD, ROOT, health
from measure import OUTPUT, compare, run, run_beside

PYTHON = "/usr/bin/python3"
WORKLOAD = ROOT / "bench/python_workload.py"
PARTS = ("interprets", "allocates", "parses", "compresses")
PEER_HZ = 100  # py-spy's default; it falls behind at kymo's


def python_frames(rounds: int) -> None:
    def handler_ns(rate: int, *flags: str) -> float:
        run([*RECORD, "-f", rate, *flags, "--", PYTHON, "-S", WORKLOAD, "deep"])
        return health("sampling_ns") / health("samples")

    for rate in (250, 10_000):
        contenders: dict[str, Callable[[], float]] = {
            "native frames": partial(handler_ns, rate, "--python-frames=false"),
            "with 30 Python frames": partial(handler_ns, rate),
        }
        compare(f"Unwinding and storing a sample of Python, at {rate} Hz", "ns", rounds, contenders)


def kymo_weights() -> dict[str, float]:
    rows = json.loads(run_beside([KYMO, "report", OUTPUT, "--view", "functions", "--format", "json"]).stdout)
    return {row["name"]: row["cpu_ns"] for row in rows}


def py_spy_weights() -> dict[str, float]:
    samples: Counter[str] = Counter()
    for line in Path("py-spy.txt").read_text().splitlines():
        stack, count = line.rsplit(" ", 1)
        samples.update(dict.fromkeys(re.findall(r"(\w+) \(", stack), int(count)))
    return dict(samples)


def py_spy(rounds: int) -> None:
    prefix = Path("py-spy").absolute()
    run(["micromamba", "create", "-yq", "-p", prefix, "-c", "conda-forge", "py-spy"])
    program: list[object] = [PYTHON, WORKLOAD, "mixed"]
    record = [prefix / "bin/py-spy", "record", "--native", "-r", PEER_HZ, "-f", "raw", "-o", "py-spy.txt", "--"]
    # It sometimes fails to wait for the program, after it has written its result.
    record = ["sh", "-c", 'rm -f py-spy.txt; "$@" || test -s py-spy.txt', "sh", *record]
    weights: dict[str, Counter[str]] = defaultdict(Counter)

    def cpu_s(name: str, command: list[object], weights_of_run: Callable[[], dict[str, float]]) -> float:
        outcome = run(command)
        weights[name].update(weights_of_run())
        clocks = re.findall(r"(?m)^part (\w+) (\d+)$", outcome.stdout)
        weights[f"CPU clock under {name}"].update({part: int(ns) for part, ns in clocks})
        return outcome.cpu_s

    contenders: dict[str, Callable[[], float]] = {
        "alone": lambda: run(program).cpu_s,
        "kymo run": partial(cpu_s, "kymo", [*RECORD, "-f", PEER_HZ, "--", *program], kymo_weights),
        "py-spy record --native": partial(cpu_s, "py-spy", [*record, *program], py_spy_weights),
    }
    compare(f"A Python program at {PEER_HZ} Hz, with its profiler", "s of CPU", rounds, contenders)
    print("\nShares of its parts, over all rounds (%)")
    for name, weight in weights.items():
        whole = sum(weight[part] for part in PARTS)
        print(f"  {name:<26}" + "".join(f"{part} {100 * weight[part] / whole:<8.1f}" for part in PARTS))
