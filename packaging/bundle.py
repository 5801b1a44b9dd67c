"""Gathers the libraries that travel with kymo, and their licences, for CMake's KYMO_BUNDLE.

Usage: bundle.py OUTPUT PREFIX...; each prefix is a conda environment, or one that build-libraries has filled.
"""

from __future__ import annotations

import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Iterator

from portable import BUNDLED, GLIBC, Linking

# What these need comes along.
LINKED = ["dw", "elf", "zstd", "lzma", "deflate", "sqlite3", "jansson", "expat", "Zydis", "iberty"]
LOADED_ON_USE = ["microhttpd", "ncursesw", "pfm", "otf2"]
LICENCES = "share/doc/kymo/licenses"
PREFACE = f"""kymo itself is under the MIT licence. The libraries in {BUNDLED} have their own, in the folders here.
Each is a shared object, which you may replace by another build. The LGPL 3 builds on libiberty/COPYING3.

"""


def needed_from(prefix: Path) -> dict[str, Path]:
    """The prefix's part of the libraries, by the names that the loader asks for."""
    found: dict[str, Path] = {}
    waiting = [prefix / "lib" / f"lib{name}.so" for name in LINKED + LOADED_ON_USE]
    while waiting:
        path = waiting.pop()
        if path.exists() and (linking := Linking(path)).soname not in found:
            found[linking.soname] = path.resolve()
            waiting += [prefix / "lib" / name for name in linking.needed - GLIBC]
    return found


def licences(prefix: Path, libraries: set[Path]) -> Iterator[tuple[str, str, list[Path]]]:
    """The name, the origin and the licence files of each package that these libraries are from."""
    for origin in sorted(prefix.glob("licenses/*/ORIGIN")):
        yield origin.parent.name, origin.read_text(), [path for path in origin.parent.iterdir() if path != origin]
    for record in sorted(prefix.glob("conda-meta/*.json")):
        package = json.loads(record.read_text())
        if libraries.isdisjoint(prefix / name for name in package["files"]):
            continue
        folder = Path(package["extracted_package_dir"])
        files = [path for path in folder.glob("info/licenses/**/*") if path.is_file()]
        # SQLite is in the public domain, and has no such file.
        if not files and package["license"] != "blessing":
            sys.exit(f"The licence of {package['name']} has left conda's cache. Remove {prefix}, and run this again.")
        yield package["name"], "{name}, {license}, conda-forge's build {version}-{build}\n".format(**package), files


def gather(output: Path, prefixes: list[Path]) -> None:
    (output / BUNDLED).mkdir(parents=True)
    (output / LICENCES).mkdir(parents=True)
    index = PREFACE
    for prefix in prefixes:
        libraries = needed_from(prefix)
        for name, path in libraries.items():
            shutil.copy2(path, output / BUNDLED / name)
        for package, origin, files in licences(prefix, set(libraries.values())):
            index += origin
            for file in files:
                (output / LICENCES / package).mkdir(exist_ok=True)
                shutil.copy(file, output / LICENCES / package)
    (output / LICENCES / "README").write_text(index)


def main(output: Path, *prefixes: Path) -> None:
    with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
        gather(Path(scratch, "new"), list(prefixes))
        if output.exists():
            output.rename(Path(scratch, "old"))
        Path(scratch, "new").rename(output)


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
