"""Every way to install, each moved afterwards and used by an ordinary user."""

import re
import shutil
import sys
from pathlib import Path

import pytest
from harness import PROGRAMS, ROOT, Kymo, conda_prefix, execute, need
from installed import NOBODY, move_and_use, succeed

PROJECT = """cmake_minimum_required(VERSION 3.16)
project(user C)
find_package(kymo 0.1 REQUIRED)
find_package(omnitrace 1.7 REQUIRED COMPONENTS user)
find_package(rocprofiler-systems REQUIRED)
add_executable(regions {programs}/regions.c)
target_link_libraries(regions kymo::user pthread)
add_executable(old_api {programs}/old_api.c)
target_link_libraries(old_api omnitrace::omnitrace-user-library pthread)
"""


def package(build_folder, place, generator, pattern):
    succeed("cpack", "-G", generator, "--config", build_folder / "CPackConfig.cmake", "-B", place / "packages")
    (path,) = place.glob(f"packages/{pattern}")
    return path


def test_installed_tree(build_folder, build, place):
    succeed("cmake", "--install", build_folder, "--prefix", place / "tree")
    prefix = move_and_use(place / "tree", place, build("regions.c"))
    (place / "CMakeLists.txt").write_text(PROJECT.format(programs=PROGRAMS))
    succeed("cmake", "-S", place, "-B", place / "user", f"-DCMAKE_PREFIX_PATH={prefix}")
    succeed("cmake", "--build", place / "user")
    assert succeed(place / "user/old_api") == "1 0 3 4\n"
    flags = succeed("pkg-config", "--cflags", "kymo", env={"PKG_CONFIG_PATH": "lib/pkgconfig"}, cwd=prefix)
    succeed("gcc", "-fsyntax-only", *flags.split(), PROGRAMS / "regions.c", cwd=prefix)
    succeed(sys.executable, "-c", "import kymo, omnitrace, rocprofsys", env={"PYTHONPATH": f"{prefix}/lib/kymo/python"})
    shutil.copytree(prefix / "share/doc/kymo/examples", place / "examples")
    succeed("make", "-C", place / "examples", "heat")
    assert r"\-\-sampling\-freq" in (prefix / "share/man/man1/kymo.1").read_text()
    complete = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _kymo; echo "${COMPREPLY[@]}"'
    for words, expected in (
        ("rep", "report"),
        ("run --sampling-f", "--sampling-freq"),
        ("report --view fin", "findings"),
    ):
        script = prefix / "share/bash-completion/completions/kymo"
        assert succeed("bash", "-c", complete, script, "kymo", *words.split()) == f"{expected}\n"
    need("tclsh")
    module = "proc module-whatis args {}; proc setenv args {}; proc prepend-path {name path} {puts $name=$path}"
    module += f"; set ModulesCurrentModulefile {{{prefix}/share/modulefiles/omnitrace/kymo}}"
    module += "; source $ModulesCurrentModulefile"
    assert f"PATH={prefix}/libexec/kymo/omnitrace\n" in succeed("tclsh", input=module, env={"LC_ALL": "C.UTF-8"})


def test_tarball(build_folder, build, place):
    succeed("tar", "-xf", package(build_folder, place, "TGZ", "*.tar.gz"), "-C", place)
    move_and_use(next(place.glob("kymo-*")), place, build("regions.c"))


def test_installer(build_folder, build, place):
    installer = package(build_folder, place, "STGZ", "*.sh")
    assert execute(["sh", installer]).returncode == 2
    succeed(*NOBODY, "sh", installer, "--prefix", place / "my tree")
    move_and_use(place / "my tree", place, build("regions.c"))


def test_deb(build_folder, build, place):
    need("dpkg-shlibdeps", "file")
    deb = package(build_folder, place, "DEB", "*.deb")
    depends = set(re.findall(r"\blib[a-z]+", succeed("dpkg-deb", "-f", deb, "Depends")))
    assert {"libc", "libdw", "libzydis", "libzstd", "libsqlite", "libjansson", "libexpat"} <= depends
    succeed("dpkg-deb", "-x", deb, place / "root")
    move_and_use(place / "root/usr", place, build("regions.c"))


@pytest.mark.slow
def test_rpm(build_folder, place):
    need("rpmbuild")
    rpm = package(build_folder, place, "RPM", "*.rpm")
    assert "libdw.so.1" in succeed("rpm", "-qp", "--requires", rpm)
    assert "/usr/bin/kymo\n" in succeed("rpm", "-qlp", rpm)


@pytest.mark.slow
def test_fresh_clone(build, place):
    need("git")
    succeed("git", "clone", "-q", f"file://{ROOT}", place / "my clone")
    succeed(place / "my clone/scripts/build", timeout=1200)
    succeed("cmake", "--install", place / "my clone/build", "--prefix", place / "tree")
    shutil.rmtree(place / "my clone")
    move_and_use(place / "tree", place, build("regions.c"))


def test_libraries_need_no_newer_glibc(build_folder):
    libraries = list(build_folder.glob("lib/**/*.so"))
    assert len(libraries) >= 10
    for library in libraries:
        versions = re.findall(r"GLIBC_2\.(\d+)", succeed("objdump", "-p", library))
        assert max(map(int, ["0", *versions])) <= 28, library


@pytest.mark.slow
@pytest.mark.parametrize("version", ["2.28", "2.39"])
def test_other_glibc(kymo, build, version):
    root = conda_prefix(f"sysroot_linux-64={version}") / "x86_64-conda-linux-gnu/sysroot"
    loader = f"-Wl,--dynamic-linker={root}/lib64/ld-linux-x86-64.so.2,-rpath={root}/lib64,--disable-new-dtags"
    flags = [f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/lib64", "-idirafter", "/usr/include", loader]
    run = kymo.trace(build("regions.c", *flags))
    assert run.functions().calls()["step"] == 30
    assert run.health()["hooks_missed"] == 0
    run = kymo.record(build("shares.c", *flags))
    assert run.functions().named("sixty")["cpu_ns"] == pytest.approx(600e6, rel=0.15)
    assert run.functions().named("napper")["blocked_ns"] > 0
    assert f"{root}/lib64/libc" in kymo.record(build("regions.c", *flags), env={"LD_DEBUG": "libs"}).result.stderr


@pytest.mark.parametrize("user", ["own", "nobody"])
def test_nobody_else_can_take_over_the_path_that_is_preloaded(build_folder, build, place, user):
    prefix = place / "a tree"
    shutil.copytree(build_folder / "lib/kymo", prefix / "lib/kymo")
    (prefix / "bin").mkdir()
    kymo = Kymo(shutil.copy(build_folder / "bin/kymo", prefix / "bin"), place)
    # Anyone can write to this home.
    env = {"HOME": str(place), "KYMO_CACHE_FOLDER": "none", "ASAN_OPTIONS": "", "UBSAN_OPTIONS": ""}
    script = f"grep -z ^LD_PRELOAD= /proc/self/environ; {build('regions.c')}"
    run = kymo.record("sh", "-c", script, wrapper=NOBODY if user == "nobody" else (), env=env)
    assert run.functions().calls()["step"] == 30
    link = Path(run.result.stdout.split("\0")[0].removeprefix("LD_PRELOAD=")).parent
    assert link.is_absolute()
    assert not any(folder.exists() and folder.stat().st_mode & 0o022 for folder in link.parents)
