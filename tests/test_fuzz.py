"""Short, seeded runs of the libFuzzer targets. scripts/fuzz makes them long."""

import ctypes
import os
import re
import struct

import pytest
from harness import ROOT, execute

RUNS = {"capture": 1500, "blocks": 3000, "unwind": 30000, "planner": 2000, "config": 6000}
FIXTURE = ROOT / "tests/fixtures/version-1.kymo"


def unpacked(capture):
    zstd = ctypes.CDLL("libzstd.so.1")
    zstd.ZSTD_decompress.argtypes = [ctypes.c_char_p, ctypes.c_size_t] * 2
    at, plain = 12, b""
    while at < len(capture):
        kind, track, first_ns, last_ns, packed_size, size = struct.unpack_from("<IIQQII", capture, at)
        content = ctypes.create_string_buffer(size)
        zstd.ZSTD_decompress(content, size, capture[at + 40 : at + 40 + packed_size], packed_size)
        plain += struct.pack("<BBQQH", kind, track, first_ns, last_ns, size) + content.raw
        at += 40 + packed_size
    return plain


def block_seeds():
    name = struct.pack("<QHHI", 0, 4, 1, 64) + b"name".ljust(16, b"\0")
    for kind in range(20):
        in_tag = min(kind, 15)
        for payload in (b"", bytes(range(1, 65))):
            yield bytes(2) + struct.pack("<IIHIH", 66 << 4 | in_tag, len(payload), kind - in_tag, 0, 0) + payload + name
    yield bytes([64, 66]) + name * 8


def seeds_for(target, build):
    if target == "capture":
        return [unpacked(FIXTURE.read_bytes()), FIXTURE.read_bytes()]
    if target == "blocks":
        return list(block_seeds())
    if target == "config":
        return [
            "$A = 5\r\nsampling_freq = ${A}0 # rate\noutput_path = '%tag%/%arg1%$env:HOME'\n".encode("utf-16"),
            b"sampling-freq = 5\nfunction-include = a|b\nkeep-last = 10m\n",
            b'{"omnitrace": {"settings": {"OMNITRACE_SAMPLING_CPUS": {"value": "0-3:2"}}}}',
            b"<a><settings><OMNITRACE_TRACE><value>on</value></OMNITRACE_TRACE></settings></a>",
        ]
    program = build("branches.c", "-g0", "-Wl,-z,noseparate-code,-z,norelro")
    if target == "planner":
        return [program.read_bytes() + bytes(padding) for padding in range(3)]
    start, size = re.search(r"\.eh_frame_hdr +\S+ +\S+ (\S+)", execute(["readelf", "-SW", program]).stdout)[1], 1000
    return [program.read_bytes()[int(start, 16) :][:size]]


@pytest.mark.sanitized
@pytest.mark.parametrize("target", RUNS)
def test_fuzz(build_folder, build, tmp_path, target):
    (tmp_path / "corpus").mkdir()
    for number, seed in enumerate(seeds_for(target, build)):
        (tmp_path / "corpus" / str(number)).write_bytes(seed)
    seconds = os.environ.get("FUZZ_SECONDS")
    length = [f"-max_total_time={seconds}"] if seconds else ["-seed=1", f"-runs={RUNS[target]}"]
    limits = [
        "-timeout=30",
        "-malloc_limit_mb=1500",
        "-close_fd_mask=3",
        f"-artifact_prefix={build_folder}/fuzz/{target}-",
    ]
    result = execute([build_folder / "fuzz" / target, *length, *limits, "corpus"], cwd=tmp_path, timeout=None)
    assert result.returncode == 0, result.stderr[-6000:]
    assert int(re.findall(r"cov: (\d+)", result.stderr)[-1]) > 200
