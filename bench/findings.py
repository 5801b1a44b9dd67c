"""Runs the programs in cases/, each with a planted fault and without, and scores the first finding.

A case's opening comments say how to build and run it, and what must be found:

    kind     a pattern for the first finding's kind
    names    patterns, apart by ";", that its subject, message and place must all match
    gain     its cost_ns must be 0.4 to 1.3 times the wall time that the argument `fixed` saves
    allow    a further kind that the healthy run may have
    options  of kymo run
    cancel   it hangs, and gets SIGTERM after so many seconds
"""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Dict

from commands import KYMO, MPIRUN, RECORD, ROOT
from measure import OUTPUT

CASES = ROOT / "bench/cases"
DESCRIPTIONS = {"hot_function", "hot_loop", "sleeping", "startup"}
LEAST_GAIN_RATIO, MOST_GAIN_RATIO = 0.4, 1.3
ENVIRONMENT = {
    **os.environ,
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
}

Row = Dict[str, Any]


@dataclass
class Score:
    miss: str | None = None
    alarm: str | None = None
    error_pct: float | None = None  # of cost_ns from the real gain, in points of the run's time


def record(header: dict[str, str], command: list[str]) -> tuple[float, list[Row]]:
    """Gives the wall time and the findings."""
    shutil.rmtree(OUTPUT, ignore_errors=True)
    words = [*map(str, RECORD), *header.get("options", "").split(), "--", *command]
    start_s = time.perf_counter()
    nowhere = subprocess.DEVNULL
    with subprocess.Popen(words, env=ENVIRONMENT, stdin=nowhere, stdout=nowhere, stderr=nowhere) as process:
        try:
            process.wait(float(header["cancel"]) if "cancel" in header and command[-1] != "fixed" else None)
        except subprocess.TimeoutExpired:
            process.terminate()
    wall_s = time.perf_counter() - start_s
    report = subprocess.check_output([KYMO, "report", OUTPUT, "--view", "findings", "--format", "json"])
    return wall_s, json.loads(report)


def sources() -> list[Path]:
    return sorted(path for path in CASES.iterdir() if path.is_file() and path.stem != "planted")


def prepare(source: Path) -> tuple[dict[str, str], list[str]]:
    """Builds the case, and gives its header and its command."""
    keys = "build|run|options|kind|names|gain|allow|cancel"
    header = dict(re.findall(rf"^(?://|#) ({keys}): (.*)$", source.read_text(), re.M))
    places = {"src": source, "exe": Path(source.stem).resolve()}
    if "build" in header:
        subprocess.run(shlex.split(header["build"].format(**places).replace("mpicc", "mpicc.openmpi")), check=True)
    line = header.get("run", "{exe}" if "build" in header else "/usr/bin/python3 {src}").format(**places)
    return header, shlex.split(line.replace("mpirun -n", " ".join(MPIRUN)))


def missed(header: dict[str, str], found: list[Row]) -> str | None:
    first = found[0] if found else {"kind": "nothing", "message": ""}
    text = f"{first.get('subject')} {first['message']} {first.get('file')}:{first.get('line')}"
    if re.fullmatch(header["kind"], first["kind"]) and all(
        re.search(name.strip(), text) for name in header["names"].split(";")
    ):
        return None
    return f"wanted {header['kind']} with {header['names']}; got {first['kind']}: {first['message']}"


def judge(source: Path) -> Score:
    header, command = prepare(source)
    faulty_s, found = record(header, command)
    healthy_s, quiet = record(header, [*command, "fixed"])

    ranks = re.search(r"mpirun -n (\d+)", header.get("run", ""))
    is_crowded = ranks and int(ranks[1]) > len(os.sched_getaffinity(0))
    allowed = DESCRIPTIONS | {header.get("allow"), "oversubscription" if is_crowded else None}
    score = Score(alarm=next((f"{row['kind']}: {row['message']}" for row in quiet if row["kind"] not in allowed), None))
    score.miss = missed(header, found)
    if not score.miss and "gain" in header:
        cost_s, gain_s = found[0]["cost_ns"] / 1e9, faulty_s - healthy_s
        score.error_pct = 100 * abs(cost_s - gain_s) / faulty_s
        if not LEAST_GAIN_RATIO * gain_s <= cost_s <= MOST_GAIN_RATIO * gain_s:
            score.miss = f"{cost_s:.2f} s at stake, but the fix saves {gain_s:.2f} s"
    return score


def findings(rounds: int) -> None:
    """Each round takes minutes, so there is one for every seven of the other benchmarks."""
    for _ in range(max(rounds // 7, 1)):
        print("\nPlanted faults")
        scores = []
        for source in sources():
            scores.append(judge(source))
            if scores[-1].miss:
                print(f"  {source.name}: {scores[-1].miss}", flush=True)
            if scores[-1].alarm:
                print(f"  {source.name}: false alarm: {scores[-1].alarm}", flush=True)
        errors = [score.error_pct for score in scores if score.error_pct is not None]
        print(f"  {sum(not score.miss for score in scores)} of {len(scores)} causes named first")
        print(f"  {sum(bool(score.alarm) for score in scores)} false alarms")
        print(f"  cost_ns is {statistics.mean(errors):.1f} points from the real gain, in the mean of {len(errors)}")
