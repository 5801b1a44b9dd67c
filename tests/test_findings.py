"""Findings of live runs. The other test_findings_*.py have exact answers, on generated ones.

Which finding a program that computes gets depends on the machine's load, so those are in the slow tier.
"""

import os
import subprocess

import pytest
from diagnoses import DESCRIPTIONS
from harness import ROOT, Rows, execute, line_of, need

EXAMPLES = ROOT / "examples"
# way: kind, function
CAUSES = {
    "contended_lock": ("contended_lock", "update_table"),
    "file_reread": ("file_reread", "load_settings"),
    "tiny_writes": ("tiny_writes", "tiny_writes"),
    "tiny_reads": ("tiny_reads", "tiny_reads"),
    "metadata_storm": ("metadata_storm", "metadata_storm"),
    "starved_consumer": ("starved_consumer", "decode_items"),
    "thread_imbalance": ("thread_imbalance", "compute"),
    "region_imbalance": ("thread_imbalance", "compute"),
    "serial_section": ("serial_section", "prepare"),
    "serial_between_regions": ("serial_section", "prepare"),
    "main_does_most": ("thread_imbalance", "compute"),
    "late_at_barrier": ("thread_imbalance", "compute"),
    "serial_between_barriers": ("serial_section", "check_result"),
    "oversubscription": ("oversubscription", None),
    "growing_memory": ("growing_memory", None),
    "outlier_call": ("outlier_call", "step"),
    "hot_function": ("hot_function", "hot_function"),
}


@pytest.fixture
def causes(build):
    return build("causes.c", "-fopenmp")


def alarms(run):
    return set(run.view("findings").names("kind")) - DESCRIPTIONS


def top_three(run):
    return Rows(run.view("findings")[:3])


@pytest.mark.parametrize("kind", ["contended_lock", "starved_consumer", "serial_section"])
def test_waits_lead_to_the_cause(kymo, build, kind):
    finding = kymo.record(build("slow_by_sleeps.c"), kind).view("findings").named(kind, "kind")
    assert "slow_part" in finding["message"]
    if kind == "contended_lock":
        assert (finding["subject"], finding["line"]) == ("table_lock", line_of("slow_by_sleeps.c", "// taken"))


@pytest.mark.slow
@pytest.mark.alone
@pytest.mark.parametrize("way", CAUSES)
def test_rule(kymo, causes, way):
    kind, function = CAUSES[way]
    one_core = ["taskset", "-c", min(os.sched_getaffinity(0))] if way == "oversubscription" else []
    run = kymo.record(causes, way, wrapper=one_core)
    finding = top_three(run).named(kind, "kind")
    assert finding["function"] == function
    assert finding["advice"]
    assert " ".join(finding["message"].split()[:4]) in " ".join(run.result.stderr.split())
    healthy = kymo.record(causes, way, "healthy", wrapper=one_core)
    assert not alarms(healthy)
    assert kind not in healthy.view("findings").names("kind")


@pytest.mark.slow
@pytest.mark.alone
def test_consumer_that_samples_miss(kymo, causes):
    dodge = ["env", "DODGE_SAMPLES=1"]
    run = kymo.record(causes, "starved_consumer", wrapper=dodge)
    assert "compute" not in run.view("functions").names()
    assert top_three(run).named("starved_consumer", "kind")["function"] == "decode_items"
    assert "of CPU time is in no sample" in run.health()["notes"]
    for flags in ["-f", "0"], ["--duration", "0.1"]:
        assert "in no sample" not in kymo.record(causes, "starved_consumer", flags=flags).health()["notes"]


@pytest.mark.slow
@pytest.mark.alone
def test_workers_that_share_their_core_with_other_jobs(kymo, causes):
    one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    rivals = [subprocess.Popen([*one_core, "sh", "-c", "while :; do :; done"]) for _ in range(2)]
    try:
        run = kymo.record(causes, "starved_consumer", wrapper=one_core)
    finally:
        for rival in rivals:
            rival.kill()
            rival.wait()
    assert top_three(run).named("starved_consumer", "kind")["function"] == "decode_items"


@pytest.mark.slow
@pytest.mark.alone
def test_calling_openmp_makes_no_team(kymo, causes):
    assert not alarms(kymo.record(causes, "timed_by_openmp", "healthy"))


def test_what_is_rewritten_is_not_reread(kymo, causes):
    assert "file_reread" not in alarms(kymo.record(causes, "scratch_file"))


@pytest.mark.slow
@pytest.mark.alone
def test_places(kymo, causes):
    for way, mark in (("hot_function", "// hot"), ("contended_lock", "// taken")):
        finding = kymo.record(causes, way).view("findings").named(way, "kind")
        assert (finding["file"].rpartition("/")[2], finding["line"]) == ("causes.c", line_of("causes.c", mark))


@pytest.mark.slow
@pytest.mark.alone
def test_hot_loop(kymo, causes):
    run = kymo.record(causes, "hot_function", flags=["--loops", "-R", "^hot_function$"])
    assert f"causes.c:{line_of('causes.c', '// hot')}" in run.view("findings").named("hot_loop", "kind")["subject"]


def test_heap_names_the_leak(kymo, causes):
    run = kymo.record(causes, "growing_memory", flags=["--heap"])
    assert run.view("findings").named("growing_memory", "kind")["function"] == "growing_memory"


@pytest.mark.slow
@pytest.mark.alone
def test_late_rank(mpi):
    finding = top_three(mpi.record(mpi.ranks, "uneven")).named("late_rank", "kind")
    assert (finding["subject"], finding["function"]) == ("rank 1", "solve")
    assert not alarms(mpi.record(mpi.ranks, "balanced"))


@pytest.mark.slow
@pytest.mark.alone
def test_rank_that_shares_its_core(mpi):
    finding = mpi.record(mpi.ranks, "crowded").view("findings").named("late_rank", "kind")
    assert (finding["subject"], finding["function"]) == ("rank 1", None)
    assert "another process on its core" in finding["advice"]


@pytest.mark.slow
@pytest.mark.alone
@pytest.mark.parametrize(
    ("way", "kind"), [("starved", "idle_gpu"), ("many", "launch_bound"), ("copies", "copy_bound"), ("busy", None)]
)
def test_device_rules(kymo, opencl, way, kind):
    # So that compiling the kernels is no part of the run.
    execute([opencl, "busy" if way == "busy" else "visible"])
    found = alarms(kymo.record(opencl, way, flags=["--overhead", "off"]))
    assert found & {"idle_gpu", "launch_bound", "copy_bound"} == ({kind} if kind else set())


@pytest.mark.slow
@pytest.mark.alone
@pytest.mark.parametrize(
    ("source", "kind", "function"),
    [("histogram.c", "contended_lock", "count_key"), ("rot13.c", "tiny_writes", "save")],
)
def test_c_examples(kymo, build, source, kind, function):
    program = build(EXAMPLES / source)
    assert top_three(kymo.record(program)).named(kind, "kind")["function"] == function
    assert not alarms(kymo.record(program, "--fixed"))


@pytest.mark.slow
@pytest.mark.alone
@pytest.mark.parametrize("mpi", ["openmpi"], indirect=True)
def test_lammps_example(mpi):
    need("lmp")
    command = ["lmp", "-in", EXAMPLES / "in.uneven", "-log", "none"]
    finding = top_three(mpi.record(*command)).named("late_rank", "kind")
    assert finding["subject"] == "rank 0"
    assert "PairLJCut::compute" in finding["function"]
    assert not alarms(mpi.record(*command, "-var", "cut", "0.5"))


@pytest.mark.slow
@pytest.mark.alone
def test_dataloader_example(kymo):
    need("/usr/lib/python3/dist-packages/torch")
    command = ["/usr/bin/python3", EXAMPLES / "train.py", "--side", "64"]
    assert "file_reread" not in alarms(kymo.record(*command, "--fixed", flags=["--python"]))
    finding = top_three(kymo.record(*command, flags=["--python"])).named("file_reread", "kind")
    assert finding["subject"].endswith("/index.json")
    assert finding["function"] == "read_index"
