"""Captures of version 1 open in every later version, and on other processors."""

import json
import re
import struct
import zlib

import pytest
from debian import unpacked
from harness import ROOT, Run, execute, need

# Neither file may ever change.
FIXTURE, FIGURES = ROOT / "tests/fixtures/version-1.kymo", ROOT / "tests/fixtures/version-1.json"


def assert_same_figures(run):
    for view, expected in json.loads(FIGURES.read_text()).items():
        rows = run.view(view)
        assert len(rows) == len(expected), view
        for row, old in zip(rows, expected):
            assert {column: row[column] for column in old} == pytest.approx(old), view


def test_fixture_gives_its_figures(kymo):
    run = Run(kymo, FIXTURE)
    assert_same_figures(run)
    assert run.health()["lost_events"] == 3
    # Eight rounds of 24 gaps, which grow by 24 microseconds a round.
    assert run.functions().named("step")["total_ns"] == 8 * 240_000 + 28 * 24_000
    assert run.view("gpu").named("axpy")["total_ns"] == (100 + 114 + 128 + 142 + 50) * 1000
    formats = re.findall(r"(?m)^  (\w+) ", kymo("export", "--help").stdout.partition("formats:")[2])
    assert len(formats) >= 9
    for name in set(formats) - {"coz"}:
        assert kymo("export", FIXTURE, "--format", name, "-o", name).returncode == 0
    assert kymo("merge", FIXTURE, "-o", "merged.kymo").returncode == 0
    assert_same_figures(Run(kymo, kymo.folder / "merged.kymo"))


def test_oversized_chunk_is_refused(kymo):
    header = struct.pack("<IIQQIII", 1, 0, 0, 0, 0, 0xFFFFFFFF, 0)
    (kymo.folder / "huge.kymo").write_bytes(FIXTURE.read_bytes()[:12] + header + struct.pack("<I", zlib.crc32(header)))
    assert "damaged at byte 12" in Run(kymo, kymo.folder / "huge.kymo").health()["notes"]


@pytest.mark.slow
def test_aarch64(kymo, build, build_folder, opencl):
    need("aarch64-linux-gnu-gcc", "qemu-aarch64")
    root = unpacked("stable", "arm64", "libzstd-dev", "libdeflate-dev")
    sources = [
        path for folder in ("base", "settings", "capture", "analysis") for path in ROOT.glob(f"src/{folder}/**/*.c")
    ]
    sources += [*ROOT.glob("src/export/text/print*.c"), ROOT / "tests/tools/every-record.c"]
    flags = [
        "-O2",
        "-static",
        "-ffp-contract=off",
        "-D_GNU_SOURCE",
        '-DKYMO_VERSION=""',
        f"-I{ROOT}/src",
        f"-I{root}/usr/include",
    ]
    libraries = [root / f"usr/lib/aarch64-linux-gnu/lib{name}.a" for name in ("zstd", "deflate")]
    result = execute(
        ["aarch64-linux-gnu-gcc", *flags, *sources, *libraries, "-lm", "-o", "arm"], cwd=kymo.folder, timeout=600
    )
    assert result.returncode == 0, result.stderr
    arm, ours = ["qemu-aarch64", kymo.folder / "arm"], [build_folder / "unit/every-record"]
    assert execute([*arm, "write", kymo.folder / "arm.kymo"]).returncode == 0
    assert_same_figures(Run(kymo, kymo.folder / "arm.kymo"))
    for capture in (
        kymo.folder / "arm.kymo",
        kymo.trace(opencl, "starved").capture,
        kymo.trace(build("calls.c")).capture,
    ):
        statistics = execute([*ours, "read", capture]).stdout
        assert '"total_ns"' in statistics
        assert execute([*arm, "read", capture]).stdout == statistics
