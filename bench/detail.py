"""What bounds a long run: the wait at its exit, and how well stretches stand for the whole."""

from __future__ import annotations

import json
import re
import shutil
import subprocess
import sys
import time

import findings
from commands import DEFAULTS, KYMO, MPIRUN, ROOT
from measure import OUTPUT, output_bytes, run_beside

PROBE_BYTES = 500


def exit_wait(rounds: int) -> None:
    subprocess.run(["mpicc.openmpi", "-O2", "-o", "exchanges", ROOT / "bench/exchanges.c"], check=True)
    print("\nFrom the end of two ranks to that of kymo (s; the median, and the run's MB)")
    for count in (1_000_000, 10_000_000):
        waits_s = []
        for _ in range(min(rounds, 3)):
            shutil.rmtree(OUTPUT, ignore_errors=True)
            words = [str(word) for word in (*DEFAULTS, "--", *MPIRUN, 2, "./exchanges", count)]
            with subprocess.Popen(words, stderr=subprocess.PIPE, text=True, env=findings.ENVIRONMENT) as process:
                seen_s = {line: time.perf_counter() for line in process.stderr or []}
            waits_s.append(time.perf_counter() - seen_s["ended\n"])
        print(f"  {count:>12,} exchanges{sorted(waits_s)[len(waits_s) // 2]:>10.2f}{output_bytes() / 1e6:>10.0f}")


def wide_run(_rounds: int) -> None:
    print("\n1,024 generated ranks on 16 nodes, each with 833 messages and barriers a second")
    for seconds in (5, 20):
        shutil.rmtree(OUTPUT, ignore_errors=True)
        ring = ["-m", "timeline.ring", ROOT / "build", OUTPUT.resolve(), 16, 64, seconds * 833, 20]
        subprocess.run([sys.executable, *map(str, ring)], cwd=ROOT / "tests", check=True)
        summary = run_beside([KYMO, "report", OUTPUT])
        print(f"  the summary of {seconds} s: {summary.wall_s:.1f} s, {summary.cpu_s:.1f} s of CPU", flush=True)


def report(view: str, *options: object) -> str:
    return run_beside([KYMO, "report", OUTPUT, "--view", view, "--format", "json", *options]).stdout


def coverage_pct(*options: object) -> float:
    said = re.search(r"stretches that cover ([^%]+)%", report("health", *options))
    return float(said[1]) if said else 100


def read_a_tenth() -> list[findings.Row]:
    budget = int(PROBE_BYTES * 10 / coverage_pct("--read-budget", PROBE_BYTES))
    rows: list[findings.Row] = json.loads(report("findings", "--read-budget", budget))
    return rows


def keep_a_tenth(header: dict[str, str], command: list[str]) -> list[findings.Row]:
    """The budget is found by two runs: with all detail, which has just been made, and with none."""

    def within(budget: int) -> list[findings.Row]:
        return findings.record({"options": f"{header.get('options', '')} --detail-budget {budget}"}, command)[1]

    whole_bytes = output_bytes()
    within(0)
    return within(max(whole_bytes - output_bytes(), 0) // 10)


def thinned(_rounds: int) -> None:
    print("\nPlanted faults from a tenth of the detail")
    named = {"all of it": 0, "a tenth is read": 0, "a tenth of the bytes is kept": 0}
    for source in findings.sources():
        header, command = findings.prepare(source)
        results = [findings.record(header, command)[1], read_a_tenth(), keep_a_tenth(header, command)]
        for way, rows in zip(named, results):
            miss = findings.missed(header, rows)
            named[way] += not miss
            if miss:
                print(f"  {source.name}, {way}: {miss}", flush=True)
    for way, count in named.items():
        print(f"  {way}: {count} of {len(findings.sources())} causes named first")
