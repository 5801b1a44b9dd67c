"""The checks of `scripts/test --gpu` must pass on a sound stand-in, and each must fail on some faulty one."""

import re
import shutil

import pytest
from gpu import STAND_INS
from harness import ROOT, execute
from test_cuda import StandIns

SOURCES = ROOT / "tests" / "gpu_bundle"
# A loaded machine may hold the stand-in up for any time.
PATIENT = {"SLACK_US": str(10**8)}
LOST, WORK = "the count of lost events", "all work is there"
# A fault of cuda_faults.c, or a variable; a scene; and checks that must then fail.
FAULTS = [
    (
        "NVTX_INJECTION64_PATH=absent",
        "nvtx",
        {"ranges nest, and hold their launches", "a range that is started and ended"},
    ),
    ("KYMO_GPU=false", "sensors", {"utilization in percent", "the clock in MHz"}),
    ("fatal", "crash", {"the exit status, alone and recorded", "the finding names the function"}),
    ("deaf", "graph", {LOST, WORK}),
    ("deaf", "unified", {"bytes to the device", "bytes to the host", "faults on both sides, by the allocation's site"}),
    ("twice", "cost", {WORK}),
    ("twice", "fault", {"each kernel is recorded or counted as lost"}),
    ("noisy", "events", {"the output is unchanged"}),
    ("half times", "streams", {"a long kernel's time", "a short kernel's time"}),
    ("early clock", "streams", {"a wait ends with its last kernel"}),
    ("in turn", "streams", {"streams still run side by side"}),
    ("one stream", "streams", {"each stream has its track"}),
    ("no launch", "streams", {"kernels are linked to their launches", "a wait claims only its own work"}),
    ("no launch", "streams", {"kernels are charged to the stack that launched them"}),
    ("KYMO_GPU=false", "copies", {"memory by its site"}),
    ("no launch", "events", {"events lead to the work before them"}),
    ("no launch", "graph", {"nodes are linked to the graph's launches"}),
    ("half bytes", "copies", {"directions and bytes"}),
    ("all pinned", "copies", {"pageable and pinned memory"}),
]


def checks(result, verdict):
    return set(re.findall(rf"(?m)^{verdict} +\w+: (.*)", result.stdout))


@pytest.fixture
def check(kymo, build, cuda):
    """Runs a bundle whose programs are linked with the stand-ins, with no program on the PATH but two."""
    stand_ins, bundle, system = StandIns(kymo, build, cuda), kymo.folder / "a bundle", kymo.folder / "system"
    bundle.mkdir()
    for path in (
        SOURCES / "check",
        stand_ins.cupti,
        stand_ins.program(SOURCES / "scenes.c", STAND_INS / "cuda_faults.c"),
    ):
        shutil.copy(path, bundle)
    (bundle / "kymo").symlink_to(kymo.program.parents[1])
    system.mkdir()
    (system / "libnvidia-ml.so.1").symlink_to(stand_ins.driver)
    for program in ("mkdir", "rm"):
        (system / program).symlink_to(shutil.which(program))
    env = {"PATH": str(system), "LD_LIBRARY_PATH": str(system)}
    return lambda *scenes, **more: execute([bundle / "check", *scenes], env=env | more, cwd=kymo.folder)


def test_all_checks_pass_on_a_sound_tracer(check):
    result = check(**PATIENT)
    assert (result.returncode, checks(result, "FAILED"), result.stderr) == (0, set(), ""), result.stdout
    assert checks(result, "ok") == set().union(*(failing for *_, failing in FAULTS))
    alone, recorded, added = map(int, re.search(r"takes (\d+) .* (\d+) ns recorded: (\S+) ns", result.stdout).groups())
    assert added == recorded - alone


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "scene", "failing"), FAULTS, ids=[f"{fault}-{scene}" for fault, scene, _ in FAULTS])
def test_each_check_fails_on_a_faulty_tracer(check, fault, scene, failing):
    variable, _, value = fault.rpartition("=")
    result = check(scene, **{variable or "PRETENDED_FAULT": value})
    assert result.returncode == 1
    assert checks(result, "FAILED") >= failing, result.stdout


def test_an_unknown_scene_is_refused(check):
    result = check("strams")
    assert (result.returncode, "There is no scene strams" in result.stderr) == (2, True)
