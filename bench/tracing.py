"""What probes, sampling and starting up cost."""

from __future__ import annotations

import os
import re
import shutil
from functools import partial
from pathlib import Path
from typing import Callable

from commands import (
    CALLS,
    DEFAULTS,
    RECORD,
    ROOT,
    SQLITE,
    TRACE,
    UFTRACE,
    build_calls,
    health,
    run_perf,
)
from measure import compare, output_bytes, run, run_beside


def calls(rounds: int) -> None:
    build_calls()
    clock, call = ["./calls", "clock", CALLS], ["./calls", "call", CALLS]
    kymo, uftrace = [*TRACE, *call], [*UFTRACE, "-P", "traced", "--no-libcall", *call]

    def traced_ns() -> float:
        seen_ns = float(run(kymo).stdout)
        if health("lost_events") or health("events") < 2 * CALLS:
            raise SystemExit("kymo did not record every call")
        return seen_ns

    def bytes_each(command: list[object]) -> float:
        run(command)
        return output_bytes() / CALLS

    seen: dict[str, Callable[[], float]] = {
        "two bare rdtsc": lambda: float(run(clock).stdout),
        "kymo, a traced call": traced_ns,
        "kymo, a user region": lambda: float(run([*RECORD, "--", "./calls", "region", CALLS]).stdout),
        "uftrace record -P": lambda: float(run(uftrace).stdout),
    }
    compare("A call, as the program sees it", "ns", rounds, seen)
    all_cpu: dict[str, Callable[[], float]] = {
        "two bare rdtsc": lambda: run(clock).cpu_s * 1e9 / CALLS,
        "kymo": lambda: run(kymo).cpu_s * 1e9 / CALLS,
        "uftrace": lambda: run(uftrace).cpu_s * 1e9 / CALLS,
    }
    compare("A call, with the recorder", "ns of CPU", rounds, all_cpu)
    compare("A call on disk", "bytes", 1, {"kymo": lambda: bytes_each(kymo), "uftrace": lambda: bytes_each(uftrace)})


def sampling(rounds: int) -> None:
    contenders: dict[str, Callable[[], float]] = {
        "alone": lambda: run(SQLITE).wall_s,
        "kymo run, with summary and export": lambda: run([*DEFAULTS, "--", *SQLITE]).wall_s,
        "perf record --call-graph dwarf": lambda: run_perf(SQLITE),
    }
    compare("sqlite3 with defaults", "s", rounds, contenders)

    def kymo_bytes(*flags: str) -> float:
        run([*RECORD, *flags, "--", *SQLITE])
        return output_bytes() / health("samples")

    def perf_bytes() -> float:
        samples = re.findall(r"SAMPLE events: +(\d+)", run_beside(["perf", "report", "--stats"]).stdout)
        return Path("perf.data").stat().st_size / int(samples[0])

    sizes: dict[str, Callable[[], float]] = {
        "kymo without I/O calls, like perf": partial(kymo_bytes, "--io=false"),
        "kymo with them": kymo_bytes,
        "perf": perf_bytes,
    }
    compare("A sample on disk, with all else in the file", "bytes", 1, sizes)


def unwinding(rounds: int) -> None:
    build_calls()

    def handler_ns(rate: int) -> float:
        run([*RECORD, "-f", rate, "--", "./calls", "deep", 3_000_000_000])
        return health("sampling_ns") / health("samples")

    contenders: dict[str, Callable[[], float]] = {f"at {rate} Hz": partial(handler_ns, rate) for rate in (250, 10_000)}
    compare("Unwinding and storing a sample of 32 frames", "ns", rounds, contenders)


def make(rounds: int) -> None:
    run(["cmake", "-S", ROOT, "-B", "tree", "-G", "Unix Makefiles"])

    def build_s(wrapper: list[object]) -> float:
        run(["make", "-C", "tree", "clean"])
        return run([*wrapper, "make", "-C", "tree", f"-j{os.cpu_count()}"]).wall_s

    contenders: dict[str, Callable[[], float]] = {
        "alone": lambda: build_s([]),
        "kymo run, with summary and export": lambda: build_s([*DEFAULTS, "--"]),
    }
    compare("A parallel make of kymo", "s", min(rounds, 3), contenders)


def cap(rounds: int) -> None:
    flags = ["--instrument", "-MI", "libsqlite3", "--", *SQLITE]
    contenders: dict[str, Callable[[], float]] = {
        "alone": lambda: run(SQLITE).cpu_s,
        "kymo, recording": lambda: run([*RECORD, *flags]).cpu_s,
        "kymo, with summary and export": lambda: run([*DEFAULTS, *flags]).cpu_s,
    }
    compare("sqlite3 with all of libsqlite3 traced, under the default cap", "s of CPU", rounds, contenders)


def start(rounds: int) -> None:
    contenders: dict[str, Callable[[], float]] = {
        "uftrace record --force": lambda: run([*UFTRACE, "--force", "/bin/true"]).wall_s * 1000,
        "kymo run -q --export none": lambda: run([*RECORD, "--", "/bin/true"]).wall_s * 1000,
    }
    compare("Recording /bin/true", "ms", 5 * rounds, contenders)
    resident = ["grep", "VmHWM", "/proc/self/status"]
    memory: dict[str, Callable[[], float]] = {
        "alone": lambda: int(run(resident).stdout.split()[1]) / 1000,
        "with the agent": lambda: int(run([*RECORD, "--", *resident]).stdout.split()[1]) / 1000,
    }
    compare("Peak memory of a one-thread program", "MB", rounds, memory)


def planning(rounds: int) -> None:
    library = sorted(Path("/usr/lib/x86_64-linux-gnu").glob("libclang-cpp.so.*"))[0]
    program = ["--", "env", f"LD_PRELOAD={library}", "true"]
    probed = [*RECORD, "-MR", "libclang-cpp", "--cache-folder", "cache", *program]

    def uncached_s() -> float:
        shutil.rmtree("cache", ignore_errors=True)
        return run(probed).wall_s

    contenders: dict[str, Callable[[], float]] = {
        "without probes": lambda: run([*RECORD, *program]).wall_s,
        "planned and patched": uncached_s,
        "from the cache": lambda: run(probed).wall_s,
    }
    compare(f"A whole run that loads {library.name}", "s", min(rounds, 3), contenders)
    print(f"  {health('functions_patched'):.0f} of {health('functions_found'):.0f} functions")
