"""What it costs to observe locks, MPI, I/O and Python."""

from __future__ import annotations

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Callable

from commands import (
    DEFAULTS,
    KYMO,
    MPIRUN,
    RECORD,
    ROOT,
    build_calls,
    figure_of,
    lammps_melt,
    printed_number,
)
from measure import compare, output_bytes, run


def parallel(rounds: int) -> None:
    subprocess.run(["mpicc.openmpi", "-O2", "-fopenmp", "-o", "parallel", ROOT / "bench/parallel.c"], check=True)
    titles = {
        "lock": "A free mutex, locked and unlocked",
        "openmp": "A free lock of libgomp, set and unset",
        "reduce": "MPI_Allreduce on one rank",
        "messages": "A call of MPI_Irecv, MPI_Send and MPI_Wait, to oneself",
        "poll": "A failed MPI_Test",
    }
    for mode, title in titles.items():
        command = [*MPIRUN, 1, "./parallel", mode] if "MPI" in title else ["./parallel", mode]
        contenders: dict[str, Callable[[], float]] = {
            "alone": partial(printed_number, command),
            "kymo": partial(printed_number, [*RECORD, "--", *command]),
        }
        compare(title, "ns", rounds, contenders)


def waits(rounds: int) -> None:
    subprocess.run(["cc", "-O2", "-pthread", "-o", "waits", ROOT / "bench/waits.c"], check=True)
    for way in ("semaphore", "condition", "pipe"):
        # On one core a handover is quickest, so kymo's share is largest.
        command = ["taskset", "-c", min(os.sched_getaffinity(0)), "./waits", way, 200_000]
        contenders: dict[str, Callable[[], float]] = {
            "alone": partial(printed_number, command),
            "kymo --blocked-time=false": partial(printed_number, [*RECORD, "--blocked-time=false", "--", *command]),
            "kymo": partial(printed_number, [*RECORD, "--", *command]),
        }
        compare(f"A handover between two threads by a {way}", "ns", rounds, contenders)
        print(f"  the capture has {output_bytes() / 400_000:.1f} bytes for each")


def lammps(rounds: int) -> None:
    command = lammps_melt()
    contenders: dict[str, Callable[[], float]] = {
        "alone": lambda: run(command).wall_s,
        "kymo, recording": lambda: run([*RECORD, "--", *command]).wall_s,
        "kymo, with summary and export": lambda: run([*DEFAULTS, "--", *command]).wall_s,
    }
    compare("LAMMPS's melt on two ranks, with defaults", "s", rounds, contenders)


def ranks(rounds: int) -> None:
    sizes = {"1,024 ranks, 400 steps": (8, 400), "4,096 ranks, 400 steps": (32, 400), "4,096, 1,600": (32, 1600)}
    reports = {}
    for name, (nodes, steps) in sizes.items():
        folder = Path(f"ranks-{nodes}-{steps}")
        generator = ["env", f"PYTHONPATH={ROOT / 'tests'}", sys.executable, "-m", "timeline.ring"]
        run([*generator, ROOT / "build", folder, nodes, 128, steps, 5])
        reports[name] = [KYMO, "report", folder]
    for unit, figure in (("s", "wall_s"), ("MB", "peak_mb")):
        contenders = {name: partial(figure_of, command, figure) for name, command in reports.items()}
        compare("The summary of a generated run", unit, min(rounds, 3) if unit == "s" else 1, dict(contenders))


def io(rounds: int) -> None:
    build_calls()
    command = ["./calls", "read", 3_000_000]
    contenders: dict[str, Callable[[], float]] = {
        "alone": partial(printed_number, command),
        "kymo": partial(printed_number, [*RECORD, "--", *command]),
        "kymo --overhead off": partial(printed_number, [*RECORD, "--overhead", "off", "--", *command]),
    }
    compare("A read() of one byte from a cached file", "ns", rounds, contenders)
    traced = ["strace", "-o", "/dev/null", "./calls", "read", 20_000]
    compare("The same under strace", "ns", 1, {"strace": partial(printed_number, traced)})


def python(rounds: int) -> None:
    script = ROOT / "bench/python_calls.py"

    def gain_ns(interpreter: str, command: list[object]) -> float:
        return printed_number([*command, script]) - printed_number([interpreter, script])

    for interpreter in ["/usr/bin/python3", *os.environ.get("BENCH_PYTHONS", "").split()]:
        version = run([interpreter, "--version"]).stdout.strip()
        contenders: dict[str, Callable[[], float]] = {
            "cProfile": partial(gain_ns, interpreter, [interpreter, "-m", "cProfile", "-o", "stats"]),
            "kymo --overhead off": partial(gain_ns, interpreter, [*RECORD, "--python", "--overhead=off", interpreter]),
            "kymo": partial(gain_ns, interpreter, [*RECORD, "--python", interpreter]),
        }
        compare(f"What a call gains in {version}", "ns", rounds, contenders)


def dataloader(rounds: int) -> None:
    def epoch_s(command: list[object]) -> float:
        return float(run(command).stdout.split()[-2])

    for side in (224, 32):
        command = ["/usr/bin/python3", ROOT / "examples/train.py", "--fixed", f"--side={side}"]
        run(command)
        contenders: dict[str, Callable[[], float]] = {
            "alone": partial(epoch_s, [*command]),
            "kymo": partial(epoch_s, [*DEFAULTS, "--", *command]),
            "kymo --python": partial(epoch_s, [*DEFAULTS, "--python", "--", *command]),
            "the same, with no function selected": partial(epoch_s, [*DEFAULTS, "--python", "-R", "^$", *command]),
        }
        compare(
            f"An epoch of a DataLoader with two workers, on images of {side} pixels square", "s", rounds, contenders
        )


def build_cuda_launches() -> None:
    """On the tests' stand-ins for the driver and CUPTI, with the headers that the tests fetch."""
    ask = ["/usr/bin/python3", "-c", "import gpu; print(gpu.cuda_toolkit())"]
    toolkit = subprocess.run(ask, cwd=ROOT / "tests", check=True, stdout=subprocess.PIPE, text=True).stdout.strip()
    compiler = ["cc", "-O2", f"-I{toolkit}/include"]
    libraries: list[Path] = []
    for name, source in ("libcuda.so.1", "cuda.c"), ("libcupti.so.12", "cuda_cupti.c"):
        path = ROOT / "tests/stand_ins" / source
        subprocess.run([*compiler, "-shared", "-fPIC", "-o", name, path, *libraries], check=True)
        libraries.append(Path(name).resolve())
    subprocess.run(
        [*compiler, "-o", "launches", ROOT / "bench/launches.c", "-Wl,--no-as-needed", *libraries], check=True
    )


def cuda_launches(rounds: int) -> None:
    build_cuda_launches()
    for stacks in 1, 1000, 6000:
        command = ["./launches", stacks]
        contenders: dict[str, Callable[[], float]] = {
            "callbacks that do nothing": partial(printed_number, [*command, "subscribe"]),
            "kymo": partial(printed_number, [*RECORD, "--", *command]),
        }
        title = f"CPU time of a launch and its record on CUDA's stand-in, from {stacks} stacks of 60 to 90 frames"
        compare(title, "ns", rounds, contenders)


def gpu(rounds: int) -> None:
    cuda_launches(rounds)
    subprocess.run(["cc", "-O2", "-pthread", "-o", "opencl", ROOT / "tests/programs/opencl.c", "-lOpenCL"], check=True)
    command = ["./opencl", "many"]
    run(command)
    contenders: dict[str, Callable[[], float]] = {
        "alone": partial(printed_number, command),
        "kymo": partial(printed_number, [*RECORD, "--", *command]),
    }
    compare("A launch of a tiny OpenCL kernel on PoCL, with its share of the waiting", "ns", 2 * rounds, contenders)
