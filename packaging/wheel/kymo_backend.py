"""pip's build back end (PEP 517), and the writer of kymo's wheels. It needs no other Python package.

A wheel holds the whole installed tree, which lands in ENVIRONMENT/opt/kymo. The commands in ENVIRONMENT/bin are
copies of launcher.c, and site-packages gets the Python packages.

Usage: kymo_backend.py TREE LAUNCHER PLATFORM OUTPUT_FOLDER
"""

from __future__ import annotations

import base64
import csv
import hashlib
import io
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path
from typing import Iterator

ROOT = Path(__file__).resolve().parents[2]
VERSION = re.findall(r"project\(kymo VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text(encoding="utf-8"))[0]
NAME = f"kymo-{VERSION}"
SOURCES = """CHANGELOG.md CMakeLists.txt LICENSE README.md cmake docs examples include packaging pyproject.toml python
scripts src web"""
ADVICE = """Cannot build kymo. It needs a C compiler, CMake and the libraries that docs/install.md lists under
"From source". The wheel that scripts/package makes needs none of them."""


def metadata() -> bytes:
    fields = (
        f"Metadata-Version: 2.1\nName: kymo\nVersion: {VERSION}\nSummary: A profiler and tracer for parallel programs\n"
        "License: MIT\nRequires-Python: >=3.8\nClassifier: Typing :: Typed\nDescription-Content-Type: text/markdown\n\n"
    )
    return fields.encode() + (ROOT / "README.md").read_bytes()


def contents(tree: Path, launcher: Path) -> Iterator[tuple[str, Path]]:
    """Each name in the wheel, and the file that it gets."""
    program, packages = tree / "bin/kymo", tree / "lib/kymo/python"
    for path in sorted(path for path in tree.rglob("*") if path.is_file()):
        name = path.relative_to(tree)
        is_command = path.samefile(program)
        yield f"{NAME}.data/data/opt/kymo/{name}", launcher if is_command and path != program else path
        if is_command:
            yield f"{NAME}.data/scripts/{path.name}", launcher
        elif packages in path.parents:
            yield str(path.relative_to(packages)), path
        elif name.parts[:2] in (("share", "man"), ("share", "bash-completion")):
            yield f"{NAME}.data/data/{name}", path
    yield f"{NAME}.dist-info/LICENSE", ROOT / "LICENSE"


def write_wheel(tree: Path, launcher: Path, platform_tag: str, folder: Path) -> str:
    tag = f"py3-none-{platform_tag}"
    name, record = f"{NAME}-{tag}.whl", io.StringIO()
    rows = csv.writer(record, lineterminator="\n")
    with zipfile.ZipFile(folder / name, "w") as wheel:

        def add(member: str, data: bytes, is_executable: bool = False) -> None:
            entry = zipfile.ZipInfo(member)
            entry.external_attr = (0o100755 if is_executable else 0o100644) << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
            rows.writerow([member, f"sha256={digest}", len(data)])

        for member, path in contents(tree, launcher):
            add(member, path.read_bytes(), bool(path.stat().st_mode & 0o100))
        add(f"{NAME}.dist-info/METADATA", metadata())
        add(
            f"{NAME}.dist-info/WHEEL",
            f"Wheel-Version: 1.0\nGenerator: kymo\nRoot-Is-Purelib: false\nTag: {tag}\n".encode(),
        )
        rows.writerow([f"{NAME}.dist-info/RECORD", "", ""])
        add(f"{NAME}.dist-info/RECORD", record.getvalue().encode())
    return name


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    """Builds with the system's libraries. CMAKE_ARGS adds options, as for other packages that use CMake."""
    build, jobs = (
        ROOT / "build-wheel",
        os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(len(os.sched_getaffinity(0))),
    )
    shutil.rmtree(build, ignore_errors=True)
    options = ["-DCMAKE_C_FLAGS_RELWITHDEBINFO=-O2 -DNDEBUG", *shlex.split(os.environ.get("CMAKE_ARGS", ""))]
    with tempfile.TemporaryDirectory() as tree:
        try:
            subprocess.run(["cmake", "-S", str(ROOT), "-B", str(build), *options], check=True)
            subprocess.run(["cmake", "--build", str(build), "--parallel", jobs], check=True)
            subprocess.run(["cmake", "--install", str(build), "--prefix", tree], check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            sys.exit(f"{error}\n{ADVICE}")
        return write_wheel(Path(tree), build / "wheel/launcher", f"linux_{platform.machine()}", Path(wheel_directory))


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    name, text = f"{NAME}.tar.gz", metadata()
    with tarfile.open(Path(sdist_directory, name), "w:gz", format=tarfile.PAX_FORMAT) as archive:
        for source in SOURCES.split():
            archive.add(
                ROOT / source, f"{NAME}/{source}", filter=lambda entry: None if "__pycache__" in entry.name else entry
            )
        entry = tarfile.TarInfo(f"{NAME}/PKG-INFO")
        entry.size = len(text)
        archive.addfile(entry, io.BytesIO(text))
    return name


if __name__ == "__main__":
    print(Path(sys.argv[4], write_wheel(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3], Path(sys.argv[4]))))
