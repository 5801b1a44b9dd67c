import collections
import errno
import json
import os
import re
import signal

import pytest
from harness import execute, need

KIB = 1024
NO_KERNEL_SUPPORT = 77


def file_row(run, name, *options):
    return run.view("files", *options).named(str(run.kymo.folder / name), "path")


def moved(row):
    return row["read_bytes"], row["written_bytes"]


def slices_on(run, name):
    (rows,) = run.sql(
        "select name, extract_arg(arg_set_id, 'debug.offset'), extract_arg(arg_set_id, 'debug.size'), "
        "extract_arg(arg_set_id, 'debug.result'), extract_arg(arg_set_id, 'debug.errno') from slice "
        f"where dur > 0 and extract_arg(arg_set_id, 'debug.path') = '{run.kymo.folder / name}' order by ts"
    )
    return rows


@pytest.mark.parametrize("flags", [(), ("-D_FILE_OFFSET_BITS=64", "-D_FORTIFY_SOURCE=2")])
def test_every_kind_of_call(kymo, build, flags):
    run = kymo.record(build("files.c", *flags), "every_kind")
    slices = slices_on(run, "data")
    assert [row[:4] for row in slices[1:11]] == [
        ("write", 0, 1000, 1000),
        ("pwrite", 2000, 100, 100),
        ("writev", 1000, 30, 30),
        ("pwritev", 5, 30, 30),
        ("lseek", 7, None, 7),
        ("read", 7, 3, 3),
        ("readv", 10, 30, 30),
        ("pread", 2000, 500, 100),
        ("preadv", 1, 30, 30),
        ("sendfile", 11, 50, 50),
    ]
    rest = "copy_file_range fsync fdatasync ftruncate fstat stat lstat mmap getxattr close openat close"
    assert [row[0] for row in slices[11:]] == rest.split()
    assert slices_on(run, "absent") == [("open", None, None, -1, errno.ENOENT)]
    data = file_row(run, "data")
    assert (data["opens"], data["reads"], data["writes"], data["mapped_bytes"]) == (2, 6, 4, 4096)
    assert moved(data) == (273, 1160)
    assert moved(file_row(run, "copy")) == (0, 110)
    assert moved(file_row(run, "buffered")) == (10000, 10000)
    assert run.functions().calls(with_io=True).keys() >= {"getdents", "mkdir", "rmdir", "rename", "unlink", "fopen"}
    assert run.health()["hooks_missed"] == 0


def test_descriptors_keep_their_paths(kymo, build):
    (kymo.folder / "inherited").write_text("0123456789")
    with open(kymo.folder / "inherited") as inherited:
        run = kymo.record(build("files.c"), "descriptors", stdin=inherited)
    written = {name: file_row(run, name)["written_bytes"] for name in ("first", "second", "below/first")}
    assert written == {name: (kymo.folder / name).stat().st_size for name in written}
    assert moved(file_row(run, "inherited")) == (5, 0)
    assert [row[1] for row in slices_on(run, "second") if row[0] == "write"] == [0, 2, 22, 222]


def test_patterns_and_groups(kymo, build):
    run = kymo.record(build("files.c"), "patterns")
    reread, scattered = file_row(run, "reread"), file_row(run, "scattered")
    assert (reread["times_read"], reread["sequential_pct"], reread["under_64k"], reread["under_1m"]) == (5, 100, 40, 1)
    assert (scattered["times_read"], scattered["under_4k"]) == (1, 64)
    assert scattered["sequential_pct"] < 5
    assert 0 < reread["metadata_pct"] < 100
    (site,) = [row for row in run.view("io") if row["site"].startswith("scatter (files.c:")]
    assert (site["calls"], site["read_bytes"]) == (64, 64 * KIB)
    folder = run.view("folders").named(str(kymo.folder), "path")
    assert (folder["files"], *moved(folder)) == (2, 6 * 64 * KIB, 2 * 64 * KIB)
    mount = execute(["stat", "--format=%m", kymo.folder]).stdout.strip()
    assert run.view("mounts").named(mount, "path")["written_bytes"] == 2 * 64 * KIB


def test_totals_are_exact_under_the_cap(kymo, build):
    run = kymo.record(build("files.c"), "bytes")
    row = file_row(run, "bytes")
    assert (row["writes"], row["written_bytes"], row["under_256"]) == (400_000,) * 3
    assert run.functions().named("write")["calls"] == 400_000
    assert run.health()["calls_without_slices"] > 0
    assert any("written" in name for name in run.view("counters").names())


def test_totals_survive_sigkill(kymo, build):
    run = kymo.record(build("files.c"), "killed", status=-signal.SIGKILL)
    assert moved(file_row(run, "last")) == (0, 123)


def test_what_hooks_cannot_see_shows_as_a_gap(kymo, build):
    run = kymo.record(build("files.c"), "raw")
    assert run.view("files").named("(not through libc)", "path")["written_bytes"] == 128 * 64 * KIB
    tables = re.findall(r"(?s)\nI/O by .*?\n\n", run.result.stderr + "\n")
    assert not [table for table in tables if "/" not in table.removeprefix("\nI/O")], "that row alone says nothing"
    assert kymo.record(build("files.c"), "patterns").health()["unseen_written_bytes"] == 0


def test_filters_and_off(kymo, build):
    def paths(*flags):
        run = kymo.record(build("files.c"), "patterns", flags=flags)
        (sliced,) = run.sql("select distinct extract_arg(arg_set_id, 'debug.path') from slice")
        assert {path for (path,) in sliced if path} == run.view("files").names("path")
        return {os.path.basename(path) for path in run.view("files").names("path")}

    assert paths("--path-restrict", "reread$") == {"reread"}
    assert paths("--path-exclude", "reread$") == {"scattered"}
    assert paths("--io=false") == set()


def test_a_million_files(kymo, build):
    run = kymo.record(build("files.c"), "million")
    folders = [row for row in run.view("folders") if "/absent/" in row["path"]]
    assert [(row["files"], row["errors"]) for row in folders] == [(None, 100_000)] * 10
    assert run.health()["lost_events"] == 0


@pytest.mark.parametrize("engine", ["sync", "psync", "pvsync", "libaio"])
def test_fio(kymo, engine):
    need("fio")
    options = f"--name=job --ioengine={engine} --rw=randrw --size=4m --numjobs=2 --iodepth=4 --output-format=json"
    for number in range(2):
        (kymo.folder / f"job.{number}.0").write_bytes(bytes(4 * KIB * KIB))
    run = kymo.record("fio", *options.split(), "--output=result.json")
    text = (kymo.folder / "result.json").read_text()
    for number, job in enumerate(json.loads(text[text.index("{") :])["jobs"]):
        row = file_row(run, f"job.{number}.0")
        assert moved(row) == (job["read"]["io_bytes"], job["write"]["io_bytes"])
        assert (row["reads"], row["writes"]) == (job["read"]["total_ios"], job["write"]["total_ios"])
    assert number == 1


def test_liburing(kymo, build):
    run = kymo.record(build("ring.c", "-luring"), status=None)
    if run.result.returncode == NO_KERNEL_SUPPORT:
        pytest.skip("this kernel does not allow io_uring")
    row = file_row(run, "ring")
    assert (run.result.returncode, row["reads"], row["writes"]) == (0, 64, 64)
    assert moved(row) == (256 * KIB, 256 * KIB)


@pytest.mark.parametrize("command", ["sort -o output input", "tar -cf output input"])
def test_calls_match_strace(kymo, command):
    need("strace")
    (kymo.folder / "input").write_text("".join(f"{n * 7919 % 100_003}\n" for n in range(100_000)))
    (kymo.folder / "output").touch()
    run = kymo.record(*command.split())
    assert moved(file_row(run, "input")) == ((kymo.folder / "input").stat().st_size, 0)
    assert moved(file_row(run, "output")) == (0, (kymo.folder / "output").stat().st_size)
    for name in ("input", "output"):
        traced = ["strace", "-fqq", "-o", "log", "-P", name, "-e", "trace=!fcntl,dup2,dup3", *command.split()]
        assert execute(traced, cwd=kymo.folder).returncode == 0
        calls = collections.Counter(re.findall(r"(?m)^\d+ +(\w+)\(", (kymo.folder / "log").read_text()))
        row = file_row(run, name)
        assert (row["opens"], row["reads"], row["writes"]) == (
            calls["openat"] + calls["creat"],
            calls["read"],
            calls["write"],
        )
        assert row["opens"] + row["reads"] + row["writes"] + row["other_calls"] == sum(calls.values()), calls
