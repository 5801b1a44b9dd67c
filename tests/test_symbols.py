"""Names and stacks, wherever compilers, linkers and distributions keep them."""

import lzma
import os
import struct
import subprocess
from pathlib import Path

import pytest
from harness import PROGRAMS, execute, need

CHAIN = ("main", "entry", "caller", "worker", "inlined_leaf")
NO_EH_FRAME = "-fno-asynchronous-unwind-tables -fno-unwind-tables"
SPLIT = "objcopy --only-keep-debug app app.debug && strip app && objcopy --add-gnu-debuglink=app.debug app"
NOT_ALLOWED = 77


def make(folder, recipe):
    """Runs shell commands, in which `cc FLAGS` builds chain.c as `app`."""
    cc = f'cc() {{ ${{CC:-gcc}} -O2 -g -I {PROGRAMS} {PROGRAMS}/chain.c -o app "$@"; }}'
    result = execute(["bash", "-ec", f"{cc}\n{recipe}"], cwd=folder)
    assert result.returncode == 0, result.stderr
    return folder / "app"


def assert_mostly_in(run, chain):
    samples = sum(row["samples"] for path, row in run.paths("--all").items() if path[-len(chain) :] == chain)
    assert samples >= 0.8 * run.health()["samples"] > 0, list(run.paths())


def assert_whole(run, chain=CHAIN):
    assert_mostly_in(run, chain)
    assert run.health()["truncated_stacks"] == 0


@pytest.mark.parametrize(
    "tools, recipe",
    [
        ("", f"cc {NO_EH_FRAME}"),
        ("", f"cc {NO_EH_FRAME} -gdwarf64 -fno-dwarf2-cfi-asm -no-pie"),
        ("", f"cc {NO_EH_FRAME}; {SPLIT}; objcopy --compress-debug-sections=zstd app.debug"),
        ("", f"cc {NO_EH_FRAME} -gz=zlib-gnu"),
        ("", "cc -Wl,--no-eh-frame-hdr"),
        ("", "cc; objcopy --compress-debug-sections=zstd app"),
        ("", "cc; objcopy --strip-all --keep-section='.debug_*' app"),
        ("", f"cc -Wl,--build-id=none; {SPLIT}; mkdir .debug; mv app.debug .debug"),
        ("", f"cc; {SPLIT.replace('strip app', 'strip -x -g app')}"),
        ("eu-strip", "cc; eu-strip -f app.debug app"),
        ("dwz", "cc; cp app twin; dwz -m shared.debug -r app twin; objcopy --compress-debug-sections=zstd app"),
        ("", "cc -gsplit-dwarf"),
        ("", "cc -gsplit-dwarf -gdwarf-4"),
        ("clang ld.lld", f"CC=clang cc -fuse-ld=lld {NO_EH_FRAME} -ffunction-sections -Wl,--gc-sections"),
        ("clang", "CC=clang cc -gsplit-dwarf"),
        ("dwp", "cc -gsplit-dwarf -gdwarf-4; dwp -e app; rm *.dwo"),
        ("llvm-dwp", "cc -gsplit-dwarf; llvm-dwp -e app -o app.dwp; rm *.dwo"),
        ("clang llvm-dwp", "CC=clang cc -gsplit-dwarf; llvm-dwp -e app -o app.dwp; rm *.dwo"),
        ("", "cc -gsplit-dwarf; objcopy --compress-debug-sections=zstd *.dwo"),
        ("ld.gold", "cc -fuse-ld=gold"),
        ("mold", "cc -fuse-ld=mold"),
    ],
)
def test_layouts(kymo, tools, recipe):
    need(*tools.split())
    assert_whole(kymo.record(make(kymo.folder, recipe)))


def test_shared_dwarf_in_a_debug_folder(kymo):
    need("dwz")
    recipe = f"""cc; cp app twin; mkdir -p debug/.dwz; dwz -m debug/.dwz/all -M /usr/lib/debug/.dwz/all app twin
        objcopy --compress-debug-sections=zstd debug/.dwz/all; {SPLIT}"""
    assert_whole(kymo.record(make(kymo.folder, recipe), flags=["--debug-folders", kymo.folder / "debug"]))


def test_rules_of_debug_frame_under_probes(kymo):
    program = make(kymo.folder, f"cc {NO_EH_FRAME}")
    assert kymo.trace(program).health()["truncated_stacks"] == 0


def test_mini_debug_info(kymo):
    make(kymo.folder, "cc; objcopy --only-keep-debug app mini; strip -g mini; strip app")
    (kymo.folder / "mini.xz").write_bytes(lzma.compress((kymo.folder / "mini").read_bytes()))
    assert_whole(kymo.record(make(kymo.folder, "objcopy --add-section .gnu_debugdata=mini.xz app")), CHAIN[:-1])


@pytest.mark.parametrize("style", ["gnu", "sysv"])
def test_no_section_headers(kymo, style):
    program = make(kymo.folder, f"cc -rdynamic -Wl,--hash-style={style}")
    content = bytearray(program.read_bytes())
    struct.pack_into("<Q", content, 40, 0)  # e_shoff
    struct.pack_into("<HH", content, 60, 0, 0)  # e_shnum, e_shstrndx
    program.write_bytes(content)
    assert_whole(kymo.record(program), ("main", "entry"))


def test_damaged_sections_are_noted(kymo):
    program = make(kymo.folder, "cc; objcopy --compress-debug-sections=zstd app")
    program.write_bytes(program.read_bytes().replace(b"\x28\xb5\x2f\xfd", b"junk"))
    run = kymo.record(program)
    assert_whole(run, CHAIN[:-1])
    assert "DWARF of app cannot be read" in run.health()["notes"]


def library_in(folder, recipe=""):
    folder.mkdir(parents=True, exist_ok=True)
    return make(folder, f"cc -shared -fPIC -DLIBRARY {NO_EH_FRAME}; {recipe}")


@pytest.mark.parametrize("way", ["memfd", "memfd in dev", "unlinked before", "unlinked after"])
def test_library_without_a_path(kymo, build, way):
    run = kymo.record(build("loads.c"), way, library_in(kymo.folder))
    assert_whole(run)
    assert run.functions().named("worker")["module"] == ("memfd:plugin" if "memfd" in way else "copy.so")


@pytest.mark.parametrize("way", ["chroot", "mount"])
def test_library_under_another_root(kymo, build, way):
    """Outside, its path leads to another library of the same size."""
    decoy = library_in(kymo.folder / "lib", "objcopy --redefine-sym worker=decoy -R .note.gnu.build-id app")
    inside = kymo.folder / "root" / decoy.parent.relative_to("/")
    library_in(inside, f"objcopy -R .note.gnu.build-id app; {SPLIT}")
    places = [kymo.folder / "root"] if way == "chroot" else [decoy.parent, inside]
    run = kymo.record(build("loads.c"), way, decoy, *places, status=None)
    if run.result.returncode == NOT_ALLOWED:
        pytest.skip(f"{way} is not allowed here")
    assert_whole(run)


def test_library_that_is_only_in_memory(kymo, build):
    library = make(kymo.folder, "cc -shared -fPIC -DLIBRARY")
    run = kymo.next_run()
    limits = ["setpriv", "--bounding-set=-sys_admin,-checkpoint_restore"] if os.geteuid() == 0 else []
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*limits, build("loads.c"), "memfd waits", library], **pipes) as program:
        program.stdout.readline()
        command = [*limits, kymo.program, "attach", "-o", run.folder, "--export", "none", str(program.pid)]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as attached:
            attached.stderr.readline()
            program.stdin.close()
            attached.communicate()
    assert_whole(run, ("main", "entry"))
    assert "read from memory" in run.health()["notes"]


def test_go(kymo):
    need("go")
    (kymo.folder / "main.go").write_text("""package main
import ("os/user"; "time")
var sink int
//go:noinline
func leaf() { for i := 0; i < 10000000; i++ { sink += i } }
//go:noinline
func middle() { for start := time.Now(); time.Since(start) < 300 * time.Millisecond; { leaf() } }
func main() { user.Current(); middle() }
""")
    for flags in ("", "-s -w"):
        result = execute(["go", "build", "-ldflags", flags, "-o", "app", "main.go"], cwd=kymo.folder)
        assert result.returncode == 0, result.stderr
        run = kymo.record(kymo.folder / "app")
        assert_mostly_in(run, ("runtime.main", "main.main", "main.middle", "main.leaf"))
        assert run.health()["truncated_stacks"] <= 0.1 * run.health()["samples"]


@pytest.mark.parametrize("way", ["leaf", "frame", "kernel", "aligned", "buffer"])
def test_callers_of_generated_code(kymo, build, way):
    assert_whole(kymo.record(build("generated.c"), way), ("main", "convolve", "launch", "[unknown]"))


def test_skipped_frames_count_as_cut(kymo, build):
    run = kymo.record(build("generated.c"), "nested")
    assert_mostly_in(run, ("main", "convolve", "launch", "[unknown]"))
    assert run.health()["truncated_stacks"] >= 0.8 * run.health()["samples"]


@pytest.mark.parametrize("way", ["own", "link", "pipe", "foreign", "stale", "huge"])
def test_perf_map(kymo, build, way):
    if way == "foreign" and os.geteuid():
        pytest.skip("only root can give a file away")
    run = kymo.next_run()
    with kymo.start("run", "-o", run.folder, "--export", "none", "--", build("generated.c"), "leaf", "wait") as job:
        pid, address = job.stdout.readline().split()
        path, line = Path(f"/tmp/perf-{pid}.map"), f"{address} 100 from the map\n"
        try:
            if way == "pipe":
                os.mkfifo(path)
            elif way == "link":
                (kymo.folder / "map").write_text(line)
                path.symlink_to(kymo.folder / "map")
            else:
                with path.open("x") as file:
                    file.seek(1 << 36 if way == "huge" else 0)
                    file.write("\n" + line)
            if way == "foreign":
                os.chown(path, 65534, 65534)
            if way == "stale":
                os.utime(path, (1000, 1000))
            job.communicate("\n", timeout=60)
        finally:
            path.unlink(missing_ok=True)
    assert ("from the map" in run.functions().names()) == (way in ("own", "huge"))
    assert (path.name in run.health()["notes"]) == (way != "own")


@pytest.mark.slow
@pytest.mark.parametrize("instructions", ["ALL", "AVX2"])
def test_onednn(kymo, build, instructions):
    need("/usr/include/dnnl.hpp")
    env = {"DNNL_MAX_CPU_ISA": instructions, "OMP_NUM_THREADS": "1"}
    run = kymo.record(build("convolution.cpp", "-ldnnl"), env=env)
    kernels = {path: row["samples"] for path, row in run.paths("--all").items() if path[-1] == "[unknown]"}
    for caller in ("convolve()", "multiply()"):
        assert sum(count for path, count in kernels.items() if caller in path) > 0.3 * run.health()["samples"]
    assert run.health()["truncated_stacks"] == 0
