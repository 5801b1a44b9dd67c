"""The tarball, the wheel and the recipes. The default tier packs the build under test; the slow tier builds each."""

import ast
import fcntl
import os
import re
import shutil
import signal
import subprocess
import sys
import urllib.request

import pytest
from harness import ROOT, TOOL_CACHE, Kymo, Run, conda_prefix, execute, need
from installed import NOBODY, PLAIN, PYTHON, move_and_use, pip, pip_environment, succeed, use_commands, use_python

PACKAGING = ROOT / "packaging"
BUILD_TIMEOUT_S = 3600
# Each package of Debian's that the build needs: its name in the toolchain, in the conda recipe and in Spack.
NAMES = {
    "cmake": ("cmake", "cmake", "cmake"),
    "esbuild": ("esbuild", "esbuild", "esbuild"),
    "pkg-config": ("pkg-config", "pkg-config", "pkgconfig"),
    "libdw-dev": ("elfutils", "elfutils", "elfutils"),
    "libelf-dev": ("elfutils", "elfutils", "elfutils"),
    "libiberty-dev": ("libiberty", "libiberty", "libiberty"),
    "libzstd-dev": ("zstd", "zstd", "zstd"),
    "liblzma-dev": ("liblzma-devel", "liblzma-devel", "xz"),
    "libzydis-dev": ("zydis", "zydis", "zydis"),
    "libdeflate-dev": ("libdeflate", "libdeflate", "libdeflate"),
    "libpfm4-dev": ("libpfm4", "libpfm4", "libpfm4"),
    "libsqlite3-dev": ("libsqlite", "libsqlite", "sqlite"),
    "libmicrohttpd-dev": ("libmicrohttpd", "libmicrohttpd", "libmicrohttpd"),
    "libncurses-dev": ("ncurses", "ncurses", "ncurses"),
    "libjansson-dev": ("jansson", "jansson", "jansson"),
    "libexpat1-dev": ("expat", "expat", "expat"),
    "libopen-trace-format2-dev": ("otf2", "otf2", "otf2"),
}


def shell_words(script, *arrays):
    words = " ".join(f'"${{{array}[@]}}"' for array in arrays)
    return {word.split("=")[0] for word in succeed("bash", "-c", f"source {script}; echo {words}", cwd=ROOT).split()}


def test_every_recipe_has_what_the_build_needs(kymo):
    toolchain = shell_words("scripts/toolchain.sh", "TOOLS", "CONDA_LIBRARIES", "SOURCE_LIBRARIES")
    recipe = (PACKAGING / "conda/recipe.yaml").read_text()
    conda = {*re.findall(r"(?m)^ +- (\S+)$", recipe), *(PACKAGING / "conda/build.sh").read_text().split()}
    package = ast.parse((PACKAGING / "spack/spack_repo/kymo/packages/kymo/package.py").read_text())
    calls = [node for node in ast.walk(package) if getattr(getattr(node, "func", None), "id", "") == "depends_on"]
    spack = {re.split("[@+]", call.args[0].value)[0] for call in calls}
    for needed in shell_words("scripts/packages.sh", "BUILD_PACKAGES") - {"gcc", "libc6-dev", "make"}:
        assert [name in names for name, names in zip(NAMES[needed], (toolchain, conda, spack))] == [True] * 3, needed
    assert f'version: "{kymo("--version").stdout.split()[1]}"' in recipe


def test_the_program_calls_nothing_that_glibc_2_28_lacks(build_folder):
    def symbols(path, kind):
        listing = succeed("nm", "--dynamic", kind, path)
        return {(name, int(minor)) for name, minor in re.findall(r"(\w+)@+GLIBC_2\.(\d+)", listing)}

    files = [succeed("gcc", f"-print-file-name={name}").strip() for name in ("libc.so.6", "libm.so.6")]
    old = {name for file in files for name, minor in symbols(file, "--defined-only") if minor <= 28}
    # Its headers define these, and later ones rename others.
    old |= {"stat", "fstat", "lstat", "fstatat", "mknod"}
    used = {name.removeprefix("__isoc23_") for name, _ in symbols(build_folder / "bin/kymo", "--undefined-only")}
    assert len(used) > 100
    assert used - old == set()


def test_a_wheel_of_this_build(build_folder, build, place):
    succeed("cmake", "--install", build_folder, "--prefix", place / "tree")
    launcher = build_folder / "wheel/launcher"
    wheel = succeed(
        sys.executable, PACKAGING / "wheel/kymo_backend.py", place / "tree", launcher, "linux_x86_64", place
    )
    shutil.rmtree(place / "tree")
    environment = pip_environment(place, wheel.strip())
    use_commands(environment / "bin", place, build("regions.c"))
    use_python(environment / "bin/python", environment / "bin", place)
    shutil.rmtree(place / "run-1")
    shutil.rmtree(place / "out")
    move_and_use(environment / "opt/kymo", place, build("regions.c"))
    result = execute([environment / "bin/kymo"])
    assert result.returncode == 127
    assert "opt/kymo/bin/kymo: No such file" in result.stderr


def test_the_check_of_a_tree_finds_each_fault(tmp_path):
    def link(path, source, *flags):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        succeed(
            "gcc", "-shared", "-fPIC", "-xc", "-", "-o", path, "-Wl,--no-as-needed", *flags, input=source, cwd=tmp_path
        )

    def faults():
        result = execute([sys.executable, PACKAGING / "portable.py", tmp_path])
        assert bool(result.returncode) == bool(result.stderr)
        return result.stderr.splitlines()

    link("lib/kymo/bundled/libpacked.so", "int packed;")
    link("bin/kymo", "int start;", "-Llib/kymo/bundled", "-lpacked", "-Wl,-rpath,$ORIGIN/../lib/kymo/bundled")
    link("lib/kymo/libkymo.so", "int agent;")
    assert faults() == []
    link("bin/kymo", "int gettid(void); int start(void) { return gettid(); }", "-lexpat", "-Wl,-rpath,/opt/lib")
    link("lib/kymo/libkymo.so", "int agent;", "-Llib/kymo/bundled", "-lpacked", "-Wl,-rpath,$ORIGIN/bundled")
    assert faults() == [
        "bin/kymo needs glibc 2.30",
        "bin/kymo needs libexpat.so.1",
        "bin/kymo looks for libraries in /opt/lib",
        "lib/kymo/libkymo.so needs libpacked.so",
        "lib/kymo/libkymo.so looks for libraries in $ORIGIN/bundled",
    ]


def only_commands(folder, *names):
    folder.mkdir()
    for name in names:
        (folder / name).symlink_to(shutil.which(name))
    return str(folder)


@pytest.mark.parametrize("script", ["build", "demo", "package"])
def test_without_root_apt_or_conda_a_script_says_what_to_do(place, script):
    shutil.copytree(ROOT / "scripts", place / "scripts")
    path = only_commands(
        place / "bin", *["bash", "cat", "dirname", "grep", "head", "mkdir", "mktemp", "realpath", "rm", "sed"]
    )
    result = execute([*NOBODY, "env", "-i", f"PATH={path}", f"HOME={place}", place / "scripts" / script])
    assert result.returncode == 1
    assert "needs micromamba, mamba or conda" in result.stderr
    assert "module avail" in result.stderr


def test_a_source_archive_is_checked(tmp_path):
    path = only_commands(tmp_path / "bin", *["bash", "cat", "mkdir", "mktemp", "mv", "realpath", "rm", "sha256sum"])
    (tmp_path / "bin/curl").write_text('#!/bin/bash\naddress=${*: -1}; echo forged >"${address##*/}"')
    (tmp_path / "bin/curl").chmod(0o755)
    result = execute([PACKAGING / "build-libraries", "sources", "built", "zydis"], cwd=tmp_path, env={"PATH": path})
    assert result.returncode == 1
    assert f".tar.gz into {tmp_path}/sources/zydis" in result.stderr
    assert "did NOT match" in result.stderr
    assert not any((tmp_path / "sources/zydis").iterdir())


@pytest.fixture(scope="session")
def dist(shared_folder, build_folder):
    need("micromamba")
    with open(build_folder / "package.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        succeed(ROOT / "scripts/package", env={"KYMO_TOOL_CACHE": str(TOOL_CACHE)}, timeout=BUILD_TIMEOUT_S)
        return shutil.copytree(ROOT / "dist", shared_folder / "dist")


@pytest.fixture
def tree(dist, place):
    succeed(*NOBODY, "tar", "-xf", next(dist.glob("*.tar.gz")), "-C", place)
    return next(place.glob("kymo-*"))


@pytest.mark.slow
def test_tarball(tree, build, place):
    prefix = move_and_use(tree, place, build("regions.c"))
    kymo = Kymo(prefix / "bin/kymo", place)
    kymo.runs = 1

    # A module may put another libzstd on the path. It is the program's, and the tarball's are not.
    (place / "module").mkdir()
    succeed("gcc", "-shared", "-xc", "/dev/null", "-o", place / "module/libzstd.so.1")
    script = "import os, sqlite3, lzma; print(os.environ['LD_LIBRARY_PATH'], open('/proc/self/maps').read())"
    env = {**PLAIN, "LD_LIBRARY_PATH": str(place / "module")}
    path, maps = kymo.record(PYTHON, "-c", script, wrapper=NOBODY, env=env).result.stdout.split(" ", 1)
    assert path == str(place / "module")
    assert "libkymo.so" in maps
    assert "libsqlite3" in maps
    assert "bundled" not in maps

    licences = prefix / "share/doc/kymo/licenses"
    packages = re.findall(r"(?m)^(\w+), ", (licences / "README").read_text())
    assert [name for name in packages if not any(licences.glob(f"{name}/*"))] == ["libsqlite"]
    assert len(packages) == len(list((prefix / "lib/kymo/bundled").iterdir()))  # elfutils has two, Zycore none


@pytest.fixture
def old_system(tree, place, build):
    """A root folder that holds glibc 2.28, the tarball and nothing else; and a compiler for it."""
    need("bwrap")
    sysroot = conda_prefix("sysroot_linux-64=2.28") / "x86_64-conda-linux-gnu/sysroot"
    shutil.copytree(sysroot / "lib64", place / "lib64", symlinks=True)
    wrapper = [*NOBODY, "bwrap", "--ro-bind", place / "lib64", "/lib64", "--bind", place, place, "--tmpfs", "/var/tmp"]
    wrapper += ["--bind", "/proc", "/proc", "--ro-bind", "/sys", "/sys", "--dev", "/dev", "--die-with-parent"]
    wrapper += ["--clearenv", "--setenv", "HOME", place]
    flags = [f"--sysroot={sysroot}", f"-B{sysroot}/usr/lib64", f"-L{sysroot}/lib64", "-idirafter", "/usr/include"]
    return wrapper, lambda source, *more: shutil.copy(build(source, *flags, *more), place)


@pytest.mark.slow
def test_tarball_under_glibc_2_28(tree, old_system, place, build_folder):
    wrapper, build = old_system
    kymo = Kymo(tree / "bin/kymo", place)

    def inside(*arguments):
        return succeed(*wrapper, kymo.program, *arguments, cwd=place)

    assert "version 2.28" in succeed(*wrapper, "/lib64/libc.so.6")
    assert execute([*wrapper, shutil.copy(build_folder / "bin/kymo", place), "--version"]).returncode

    inside("run", "--instrument", "--overhead", "off", "-o", "traced", "--", build("regions.c"))
    run = Run(kymo, place / "traced")
    assert run.functions().calls()["step"] == 30
    assert run.health()["hooks_missed"] == 0
    assert {".html", ".pftrace"} <= {path.suffix for path in run.folder.iterdir()}
    assert (
        inside("query", "traced", "--format", "csv", "select calls from functions where name = 'step'").split()[1]
        == "30"
    )
    inside("export", "traced", "--format", "otf2", "-o", "otf2")
    assert any((place / "otf2").glob("*.otf2"))

    inside("run", "--export", "none", "-o", "sampled", "--", build("shares.c"))
    assert re.search(r"shares\.c +sixty", inside("report", "sampled", "--view", "lines"))
    # Only libpfm4 knows this name.
    inside("run", "--counters", "perf::PERF_COUNT_SW_CPU_CLOCK", "--export", "none", "--", build("regions.c"))

    # The agent starts this recorder itself.
    inside("rewrite", "-o", "rewritten", "--", build("regions.c"))
    succeed(*wrapper, "--setenv", "KYMO_OUTPUT", "alone", place / "rewritten", cwd=place)
    assert Run(kymo, place / "alone").functions().calls()["step"] == 30


@pytest.mark.slow
def test_server_and_terminal_under_glibc_2_28(tree, old_system, place):
    wrapper, build = old_system
    program = tree / "bin/kymo"
    succeed(*wrapper, program, "run", "--export", "none", "-o", "run", "--", build("regions.c"), cwd=place)
    with subprocess.Popen([*wrapper, program, "view", "run"], cwd=place, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://127\.0\.0\.1:\S+", server.stdout.readline())[0]
            assert b"<title>" in urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address).read()
        finally:
            server.send_signal(signal.SIGTERM)

    # The first terminal is built in. The second is known only from the system's files.
    for terminal, files in ("xterm-256color", []), ("vt220", ["--ro-bind", "/lib/terminfo", "/lib/terminfo"]):
        ours, theirs = os.openpty()
        command = [*wrapper, *files, "--setenv", "TERM", terminal, program, "top", "run"]
        with subprocess.Popen(command, cwd=place, stdin=theirs, stdout=theirs) as top, open(ours, "r+b", 0) as screen:
            os.close(theirs)
            shown = b""
            while b"Functions" not in shown:
                shown += screen.read(4096)
            screen.write(b"q")
            assert top.wait() == 0
        assert b"\x1b[" in shown


@pytest.mark.slow
def test_wheel(dist, build, place):
    (wheel,) = dist.glob("*-manylinux_2_28_x86_64.whl")
    environment = pip_environment(place, wheel)
    use_commands(environment / "bin", place, build("regions.c"))
    use_python(environment / "bin/python", environment / "bin", place)

    need("mypy")
    (place / "wrong.py").write_text("import kymo\nkymo.progress(3)\n")
    checked = execute(["mypy", "--python-executable", environment / "bin/python", "wrong.py"], cwd=place).stdout
    assert 'incompatible type "int"' in checked

    pip(place, "--python", environment / "bin/python", "uninstall", "--yes", "kymo")
    assert [
        path for path in environment.rglob("*") if path.is_file() and "kymo" in str(path.relative_to(environment))
    ] == []


@pytest.mark.slow
@pytest.mark.parametrize("option", ["--user", "--target"])
def test_wheel_outside_an_environment(dist, build, place, option):
    is_user, (wheel,) = option == "--user", dist.glob("*.whl")
    pip(place, "install", "--no-index", "--break-system-packages", option, *([] if is_user else ["target"]), wheel)
    commands = place / (".local/bin" if is_user else "target/bin")
    use_commands(commands, place, build("regions.c"))
    use_python(PYTHON, commands, place, HOME=str(place), PYTHONPATH="" if is_user else str(place / "target"))


@pytest.mark.slow
def test_pip_builds_from_git(build, place):
    need("git")
    # pip asks for a partial clone. Of a shallow repository, git 2.39 then starts fetches without end.
    succeed("git", "init", "-q", "--bare", "--initial-branch=main", place / "kymo.git")
    git = ["git", "--git-dir", place / "kymo.git", "--work-tree", ROOT, "-c", "user.name=test", "-c", "user.email=test"]
    succeed(*git, "add", "--all")
    succeed(*git, "commit", "-qm", "The tree under test")
    succeed(*git, "config", "uploadpack.allowFilter", "true")
    if NOBODY:
        succeed("chown", "-R", "65534", place / "kymo.git")
    environment = pip_environment(place, f"git+file://{place}/kymo.git", timeout=BUILD_TIMEOUT_S)
    use_commands(environment / "bin", place, build("regions.c"))
    use_python(environment / "bin/python", environment / "bin", place)


def test_the_source_distribution_is_whole(tmp_path):
    script = f"import kymo_backend; print(kymo_backend.build_sdist({str(tmp_path)!r}))"
    name = succeed(sys.executable, "-Bc", script, cwd=PACKAGING / "wheel").strip()
    succeed("tar", "-xf", name, cwd=tmp_path)
    succeed("cmake", "-S", name.removesuffix(".tar.gz"), "-B", "build", cwd=tmp_path)


@pytest.mark.slow
def test_conda_recipe(build, place):
    builder = conda_prefix("rattler-build") / "bin"
    command = [builder / "rattler-build", "build", "--recipe", PACKAGING / "conda", "--channel", "conda-forge"]
    env = {"PATH": f"{builder}:{os.environ['PATH']}"}
    succeed(*command, "--output-dir", place / "channel", env=env, timeout=BUILD_TIMEOUT_S)
    environment = place / "env"
    channels = ["--override-channels", "-c", place / "channel", "-c", "conda-forge"]
    succeed("micromamba", "create", "-yq", "-p", environment, *channels, "kymo", "python=3.11", timeout=900)
    use_commands(environment / "bin", place, build("regions.c"))
    use_python(environment / "bin/python", environment / "bin", place)
    for library in (environment / "opt/kymo/lib/kymo").glob("*.so"):
        assert "PATH" not in succeed("objdump", "-p", library), library
