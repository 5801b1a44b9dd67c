"""Checks that an installed tree needs only glibc 2.28, and brings no library into a profiled program.

Usage: portable.py TREE
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Iterator

NEWEST_GLIBC = (2, 28)
GLIBC = {"ld-linux-x86-64.so.2", "libc.so.6", "libdl.so.2", "libm.so.6", "libpthread.so.0", "librt.so.1"}
BUNDLED = "lib/kymo/bundled"


class Linking:
    """What an ELF file asks of the loader."""

    def __init__(self, path: Path) -> None:
        text = subprocess.check_output(
            ["objdump", "--private-headers", path], env={**os.environ, "LC_ALL": "C"}, text=True
        )
        self.needed = set(re.findall(r"(?m)^ +NEEDED +(\S+)", text))
        self.soname = "".join(re.findall(r"(?m)^ +SONAME +(\S+)", text))
        self.folders = [part for line in re.findall(r"(?m)^ +R(?:UN)?PATH +(.+)", text) for part in line.split(":")]
        self.glibc = max(((2, int(minor)) for minor in re.findall(r" GLIBC_2\.(\d+)", text)), default=(2, 0))


def is_elf(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def faults(tree: Path) -> Iterator[str]:
    bundle = tree / BUNDLED
    bundled = {path.name for path in bundle.glob("*")}
    own = {path.name for path in tree.glob("lib/**/*.so*")} - bundled
    for path in sorted(filter(is_elf, tree.rglob("*"))):
        name, linking = path.relative_to(tree), Linking(path)
        is_outside_programs = path.parent in (tree / "bin", bundle)
        if linking.glibc > NEWEST_GLIBC:
            yield f"{name} needs glibc 2.{linking.glibc[1]}"
        for library in sorted(linking.needed - GLIBC - (bundled if is_outside_programs else own)):
            yield f"{name} needs {library}"
        for folder in linking.folders:
            place = Path(os.path.normpath(folder.replace("$ORIGIN", str(path.parent))))
            if (
                not folder.startswith("$ORIGIN")
                or tree not in place.parents
                or is_outside_programs != (place == bundle)
            ):
                yield f"{name} looks for libraries in {folder}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]).resolve())) or 0)
