"""The findings growing_memory and page_faults: their figures on generated runs."""

import pytest
from timeline import MS, Frame, S, Timeline, libc, line

MB, PAGE = 1 << 20, 4096
STORE, LOAD = line("store", "app.c", 40), line("load", "app.c", 20)
IMPORT = Frame("_find_and_load", "importlib._bootstrap", "<frozen importlib._bootstrap>", 1, kind="PYTHON")
PACKAGE = Frame("<module>", "torch", "/usr/lib/python3/dist-packages/torch/__init__.py", 1, kind="PYTHON")


def of_kind(run, kind):
    return [row for row in run.view("findings") if row["kind"] == kind]


def growing(timeline, life=4 * S, **fields):
    process = timeline.process()
    process.main.work(life, "main")
    process.fields |= {"growth_bytes": 200 * MB, "growth_ns": life // 2, "peak_bytes": 1400 * MB, **fields}
    return process


def allocates(process, grown, *frames):
    process.tally("HEAP", {"growth": grown % 2**64}, stack=process.catalog.stack([line("main", "app.c", 9), *frames]))


def faults(thread, ns, *frames, repeated=False, growth=0):
    values = {"FAULT_SAMPLES": ns // MS, "FAULT_TIME": ns, "FAULT_REPEATED_TIME": repeated * ns, "growth": growth}
    stack = thread.catalog.stack([line("main", "app.c", 9), *frames])
    thread.process.tally("FAULTS", values, stack=stack, number=thread.fields["tid"])
    thread.process.fields["system_ns"] = thread.process.fields.get("system_ns", 0) + ns


def test_what_grew_is_named_and_not_what_is_largest(generate):
    timeline = Timeline()
    process = growing(timeline)
    process.tally("HEAP", {"HEAP_LIVE_BYTES": 1000 * MB}, stack=process.catalog.stack([LOAD]))
    allocates(process, 150 * MB, STORE)
    # Memory that only moves between two lines of a function.
    allocates(process, 400 * MB, line("swap", "app.c", 50))
    allocates(process, -350 * MB, line("swap", "app.c", 51))
    (finding,) = of_kind(generate(timeline), "growing_memory")
    assert (finding["function"], finding["line"]) == ("store", 40)
    assert "by 105 MB a second" in finding["message"]
    assert "75% was allocated by store (app.c:40), called from main" in finding["message"]


@pytest.mark.parametrize(("faulted", "function"), [(1400 * MB, "store"), (9000 * MB, None)])
def test_page_faults_tell_what_grew_unless_most_are_repeated(generate, faulted, function):
    timeline = Timeline()
    process = growing(timeline, minor_faults=faulted // PAGE)
    faults(process.main, 300 * MS, LOAD)
    faults(process.main, 60 * MS, STORE, libc("memset"), growth=30 * MS)
    (finding,) = of_kind(generate(timeline), "growing_memory")
    assert finding["function"] == function
    assert "--heap" in finding["advice"]


def test_imports_are_no_growth(generate):
    timeline = Timeline()
    process = growing(timeline)
    allocates(process, 180 * MB, IMPORT, PACKAGE)
    allocates(process, 20 * MB, STORE)
    assert not of_kind(generate(timeline), "growing_memory")


@pytest.mark.parametrize(("life", "job", "found"), [(2 * S, 10 * S, 0), (8 * S, 10 * S, 1), (70 * S, 1000 * S, 1)])
def test_a_short_lived_child_is_no_growth(generate, life, job, found):
    timeline = Timeline(sampling_period=S)
    timeline.process("make").main.work(job, "main")
    growing(timeline, life)
    assert len(of_kind(generate(timeline), "growing_memory")) == found


def faulting(ns, peak, faulted, repeated=False, frames=(STORE,)):
    timeline = Timeline()
    process = timeline.process()
    with process.main.inside("main"):
        process.main.work(1900 * MS, *frames)
        process.main.work(100 * MS, LOAD, libc("munmap"))
    faults(process.main, ns, *frames, repeated=repeated)
    process.fields |= {"peak_bytes": peak, "minor_faults": faulted // PAGE}
    return timeline


@pytest.mark.parametrize(
    ("run", "cost", "advice"),
    [
        (faulting(1000 * MS, 100 * MB, 2000 * MB), 712 * MS + 100 * MS, "reuse"),
        (faulting(1000 * MS, 100 * MB, 10 * MB, repeated=True), 750 * MS + 100 * MS, "reuse"),
        (faulting(1200 * MS, 2000 * MB, 2000 * MB), 900 * MS, "huge pages"),
    ],
    ids=["small pages again", "huge pages again", "first touch"],
)
def test_page_faults(generate, run, cost, advice):
    first = generate(run).view("findings")[0]
    assert (first["kind"], first["function"], first["line"]) == ("page_faults", "store", 40)
    assert first["cost_ns"] == pytest.approx(cost, abs=MS)
    assert advice in first["advice"]


@pytest.mark.parametrize(
    "run",
    [
        faulting(50 * MS, 10 * MB, 100 * MB),
        faulting(500 * MS, 800 * MB, 800 * MB),
        faulting(1200 * MS, 8000 * MB, 16 * MB),
        faulting(1200 * MS, 100 * MB, 2000 * MB, frames=(IMPORT, PACKAGE)),
    ],
    ids=["few", "first touch", "huge pages already", "imports"],
)
def test_page_faults_that_are_no_fault(generate, run):
    assert not of_kind(generate(run), "page_faults")


def test_page_faults_that_nobody_waits_for_are_no_fault(generate):
    timeline = Timeline()
    process = timeline.process()
    helper = process.main.start_thread("helper")
    helper.work(1500 * MS, STORE)
    process.main.work(2 * S, "main")
    process.main.join(helper)
    faults(helper, 1000 * MS, STORE, repeated=True)
    assert not of_kind(generate(timeline), "page_faults")
