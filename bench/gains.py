"""How close the critical path's gains come to what removing each function really gains."""

from __future__ import annotations

import json
import statistics
import subprocess

from commands import KYMO, MPIRUN, RECORD, ROOT
from measure import OUTPUT, run, run_beside

FUNCTIONS = ["first", "second", "third"]
THREADED = "barrier fine-barrier pipeline storage busy-lock light-lock pool four-threads monitor processes openmp"
SHAPES: dict[str, list[object]] = {
    **{shape: ["./shapes", shape] for shape in THREADED.split()},
    **{shape: [*MPIRUN, 2, "./shapes-mpi", shape] for shape in ("allreduce", "sendrecv")},
}


def build_shapes() -> None:
    flags = ["-O2", "-g", "-fopenmp", "-fno-ipa-icf", str(ROOT / "bench/shapes.c")]
    subprocess.run(["cc", *flags, "-o", "shapes"], check=True)
    subprocess.run(["mpicc.openmpi", "-DWITH_MPI", *flags, "-o", "shapes-mpi"], check=True)


def real_gains(command: list[object], rounds: int) -> dict[str, float]:
    """In points of the run time, without kymo."""
    times = [[run([*command, removed]).wall_s for removed in ["", *FUNCTIONS]] for _ in range(rounds)]
    whole_s, *changed_s = (float(statistics.median(column)) for column in zip(*times))
    return {name: 100 * (1 - left_s / whole_s) for name, left_s in zip(FUNCTIONS, changed_s)}


def predicted_gains(command: list[object]) -> dict[str, dict[str, float]]:
    """By column, from one run with the default settings."""
    run([*RECORD, "--", *command])
    rows = json.loads(run_beside([KYMO, "report", OUTPUT, "--view", "path", "--format", "json"]).stdout)
    whole_ns = sum(row["path_ns"] for row in rows)
    return {
        column: {row["name"]: 100 * (row[column] or 0) / whole_ns for row in rows} for column in ("gain_ns", "path_ns")
    }


def gains(rounds: int) -> None:
    build_shapes()
    print("\nThe gain of removing a function (points of the run time: predicted from one run, and real)")
    print(f"  {'shape':<14}" + "".join(f"{name:>14}" for name in FUNCTIONS))
    errors: dict[str, list[float]] = {"gain_ns": [], "path_ns": []}
    for shape, command in SHAPES.items():
        real, predicted = real_gains(command, min(rounds, 5)), predicted_gains(command)
        for column, found in errors.items():
            found += [abs(predicted[column][name] - real[name]) for name in FUNCTIONS if name in predicted[column]]
        cells = [f"{predicted['gain_ns'].get(name, 0):>8.1f}{real[name]:>6.1f}" for name in FUNCTIONS]
        print(f"  {shape:<14}" + "".join(cells), flush=True)
    for column, found in errors.items():
        print(f"  {column} is off by {statistics.mean(found):.1f} in the mean, and by {max(found):.1f} at most")
