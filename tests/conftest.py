import fcntl
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from browser import shared_browser
from gpu import STAND_INS, cuda_toolkit
from harness import PROGRAMS, ROOT, Kymo, execute, lacking, need
from mpi import FAMILIES, Mpi
from omni import Omnitrace, Successor

COMPILERS = {".c": "gcc", ".cpp": "g++", ".f90": "gfortran"}


def pytest_addoption(parser):
    parser.addoption("--build", default=ROOT / "build", type=Path, help="the build folder to test")
    parser.addoption("--all", action="store_true", help="run the slow tier too")


def pytest_configure():
    # nohup and `&` leave these ignored, and programs under test would inherit that. A handler ends at exec.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--all"):
        items[:] = [item for item in items if "slow" not in item.keywords]
    if not (config.getoption("--build") / "fuzz").exists():
        items[:] = [item for item in items if not item.get_closest_marker("sanitized")]


@pytest.fixture(scope="session")
def build_folder(request):
    return request.config.getoption("--build").resolve()


@pytest.fixture(scope="session")
def shared_folder():
    """One that other users can enter."""
    folder = Path(tempfile.mkdtemp(prefix="kymo-tests-"))
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def build(shared_folder):
    built = {}

    def compile_once(source, *flags, compiler=None, name=None):
        key = (source, flags, compiler, name)
        if key not in built:
            compiler = compiler or COMPILERS[Path(source).suffix]
            need(compiler)
            folder = shared_folder / str(len(built))
            folder.mkdir(exist_ok=True)
            output = folder / (name or Path(source).stem)
            command = [compiler, "-O2", "-g", "-pthread", "-I", ROOT / "include", "-o", output]
            modules = [flag for flag in flags if str(flag).endswith(".f90")]
            others = [flag for flag in flags if flag not in modules]
            result = execute([*command, *modules, PROGRAMS / source, *others], cwd=folder)
            assert result.returncode == 0, result.stderr
            built[key] = output
        return built[key]

    return compile_once


@pytest.fixture
def kymo(build_folder, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("KYMO_", "OMNITRACE_", "ROCPROFSYS_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("KYMO_CACHE_FOLDER", str(tmp_path / "cache"))
    # The recorder has no standard error, so in a sanitized build its reports go to files.
    for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS"):
        monkeypatch.setenv(name, f"log_path={tmp_path}/sanitizer")
    yield Kymo(build_folder / "bin" / "kymo", tmp_path)
    reports = [path.read_text() for path in tmp_path.glob("sanitizer.*")]
    assert not reports, reports[0]


@pytest.fixture
def place(kymo, shared_folder):
    """For an installation, which another user can use."""
    folder = Path(tempfile.mkdtemp(dir=shared_folder))
    folder.chmod(0o777)
    yield folder
    for link in [*Path("/run").glob(".kymo-links/*"), *Path.home().glob(".kymo-links/*")]:
        if os.readlink(link).startswith(str(folder)):
            link.unlink()
    shutil.rmtree(folder)


@pytest.fixture
def generate(kymo, build_folder):
    """Makes a run of a timeline; see tests/timeline."""
    if not (build_folder / "unit" / "generate-run").exists():
        lacking("a build with KYMO_UNIT_TESTS")

    def write(timeline, **options):
        run = kymo.next_run()
        timeline.write(build_folder, run.folder, **options)
        return run

    return write


@pytest.fixture
def browser():
    yield shared_browser()
    shared_browser()("reset")


@pytest.fixture
def omni(kymo):
    return Omnitrace(kymo)


@pytest.fixture
def successor(kymo):
    return Successor(kymo)


@pytest.fixture
def opencl(build, shared_folder, monkeypatch):
    need("/etc/OpenCL/vendors/pocl.icd")
    monkeypatch.setenv("POCL_CACHE_DIR", str(shared_folder / "pocl"))
    return build("opencl.c", "-lOpenCL")


@pytest.fixture
def cuda():
    return cuda_toolkit()


@pytest.fixture
def install(kymo):
    """Builds a stand-in into the test's folder, under the first name and linked to by the others."""

    def build_library(source, name, *aliases, flags=()):
        library = kymo.folder / name
        result = execute(["gcc", "-O2", "-shared", "-fPIC", "-o", library, STAND_INS / source, *flags])
        assert result.returncode == 0, result.stderr
        for alias in aliases:
            (kymo.folder / alias).symlink_to(name)
        return library

    return build_library


@pytest.fixture(params=FAMILIES)
def mpi(request, kymo, build):
    return Mpi(request.param, kymo, build)


@pytest.fixture(autouse=True)
def turn(request, build_folder):
    """A test that is marked `alone` has the processors to itself."""
    with open(build_folder / "tests.queue", "w") as queue, open(build_folder / "tests.lock", "w") as lock:
        fcntl.flock(queue, fcntl.LOCK_EX)
        fcntl.flock(lock, fcntl.LOCK_EX if "alone" in request.keywords else fcntl.LOCK_SH)
        queue.close()
        yield
