"""Compares where kymo looks for the arguments of CUDA's and HIP's calls with where the vendors' headers put them."""

import collections
import re

from harness import ROOT, execute

# `name` is what the tracer calls it, `place` a type and a prefix for offsetof, and `body` the members.
Call = collections.namedtuple("Call", "name place body")
# The stream of a launch may be inside its configuration.
STREAM = r"(?:CUstream|Stream_t|LaunchConfig_t ?\*|CUlaunchConfig \*|HIP_LAUNCH_CONFIG\*) ?(\w+)(?<!__val);"
EVENT = r"(?:CUevent|Event_t) (?!start)(\w+);"
BYTES = r"size_t (size|sizeBytes|bytesize|ByteCount|count);"


def real_offsets(folder, compiler, prelude, calls):
    def offset(call, pattern):
        member = re.search(pattern, call.body)
        return f"(long)offsetof({call.place}{member[1]})" if member else "-1L"

    lines = [
        f'printf("%ld %ld %ld\\n", {", ".join(offset(call, pattern) for pattern in (STREAM, EVENT, BYTES))});'
        for call in calls
    ]
    source = folder / "offsets.c"
    source.write_text("\n".join([prelude, "#include <stddef.h>", "#include <stdio.h>", "int main() {", *lines, "}"]))
    result = execute([*compiler, source, "-o", folder / "offsets"])
    assert result.returncode == 0, result.stderr
    return [tuple(map(int, line.split())) for line in execute([folder / "offsets"]).stdout.splitlines()]


def compare(folder, build, compiler, prelude, calls, copies_targets=False):
    """Gives the names of the calls that kymo reads, all of them correctly. It need not read their bytes."""
    reader = build("call_layouts.c", f"-I{ROOT}/src", ROOT / "src/sources/gpu/tool/signatures.c", "-D_GNU_SOURCE")
    answer = execute([reader, *["copies"] * copies_targets], input="\n".join(call.name for call in calls))
    ours = {name: tuple(map(int, rest)) for name, *rest in map(str.split, answer.stdout.splitlines())}
    calls = [call for call in calls if call.name in ours]
    wrong = [
        (call.place, ours[call.name], real)
        for call, real in zip(calls, real_offsets(folder, compiler, prelude, calls))
        if ours[call.name] not in (real, (*real[:2], -1))
    ]
    assert not wrong, wrong
    return ours.keys()
