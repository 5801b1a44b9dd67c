"""Only src/arch knows the processor."""

import re

import pytest
from harness import ROOT, execute, need

SOURCE = ROOT / "src"
PROCESSORS = ("x86_64", "aarch64")
# For each room of arch/: what it may include besides itself and the headers at the top, and who may include it.
ROOMS = {
    "": (set(), None),
    "agent": ({"bare"}, {"agent", "sources"}),
    "binary": ({"bare", "base"}, {"binary", "recorder", "omnitrace"}),
    "recorder": ({"bare", "base"}, {"recorder"}),
}


def includes():
    """Pairs of a file and a header that it includes, as the parts of their paths under src/."""
    for path in SOURCE.rglob("*.[chS]"):
        for header in re.findall(r'^#include "(.*)"', path.read_text(), re.M):
            yield path.relative_to(SOURCE).parts, tuple(header.split("/"))


def room_of(parts):
    return "/".join(part for part in parts[1:-1] if part not in PROCESSORS)


def test_arch_lies_below_its_users():
    inside = [(file, header) for file, header in includes() if file[0] == "arch"]
    assert len(inside) > 10
    for file, header in inside:
        if header[0] == "arch":
            assert room_of(header) in ("", room_of(file)), (file, header)
        else:
            assert header[0] in ROOMS[room_of(file)][0], (file, header)


def test_other_code_includes_only_headers_that_name_no_processor():
    uses = [(file, header) for file, header in includes() if file[0] != "arch" and header[0] == "arch"]
    assert len(uses) > 10
    for file, header in uses:
        users = ROOMS[room_of(header)][1]
        assert header[1] not in PROCESSORS, (file, header)
        assert users is None or file[0] in users, (file, header)


def test_other_code_does_not_ask_for_the_processor():
    """A compiler for AArch64 accepts these: conditions on the target, and constants that every <elf.h> has."""
    telling = re.compile(r"x86[-_]64|aarch64|amd64|\bNT_X86", re.I)
    files = [path for path in SOURCE.rglob("*.[chS]") if path.relative_to(SOURCE).parts[0] != "arch"]
    assert len(files) > 100
    assert [path.name for path in files if telling.search(path.read_text())] == []


@pytest.mark.parametrize(
    ("statement", "complaint"),
    [
        ("return SYS(getpid) + (long)cpu_cycles();", None),
        ('__asm__("pause"); return 0;', "unknown mnemonic"),
        ("return (long)__builtin_ia32_rdtsc();", "__builtin_ia32_rdtsc"),
        ('return SYS(open, "/", 0);', "SYS_open"),
        ("return REG_RIP;", "REG_RIP"),
    ],
)
def test_the_cross_compiler_rejects_x86(tmp_path, statement, complaint):
    need("aarch64-linux-gnu-gcc")
    source = tmp_path / "sample.c"
    source.write_text(f'#include <signal.h>\n#include "bare/sys.h"\nlong f(void);\nlong f(void) {{ {statement} }}\n')
    result = execute([ROOT / "scripts/check-portable", source])
    assert (result.returncode != 0) == bool(complaint), result.stderr
    assert not complaint or complaint in result.stderr
