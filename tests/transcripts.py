"""Runs the commands of the manual's `console` blocks, in a copy of examples/.

As a script, it writes their output into the pages. Do that on an idle machine.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", ROOT / "docs/guide.md"]
BLOCK = re.compile(r"(?ms)(?<=^```console\n).*?(?=^```$)")
COMMAND = re.compile(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)")
CUT = "..."
OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_btl": "self,vader",
}


class Shell:
    def __init__(self, program, folder):
        self.folder = folder
        for name in ("examples", "include"):
            shutil.copytree(ROOT / name, folder / name)
        # Debian's python3 has PyTorch.
        self.env = {**os.environ, **OPEN_MPI, "PATH": f"{folder}/bin:{program.parent}:/usr/bin:{os.environ['PATH']}"}
        self("make")

    def __call__(self, command):
        """Gives what the terminal would show."""
        result = subprocess.run(
            ["bash", "-c", command],
            cwd=self.folder / "examples",
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
        )
        assert result.returncode == 0, f"{command}\n{result.stdout}"
        return result.stdout


def commands(page):
    """Each with the output that the page shows."""
    return [pair for block in BLOCK.findall(page.read_text()) for pair in COMMAND.findall(block)]


def cut_like(shown, output):
    """Where the page cuts paragraphs out, keeps those that begin with the same word as one of the rest."""
    if CUT not in shown.splitlines():
        return output
    words = {part.split()[0] for part in shown.split("\n\n")}
    parts = [part if part.split()[0] in words else CUT for part in output.strip().split("\n\n")]
    return "\n\n".join(part for part, last in zip(parts, [None, *parts]) if part != last) + "\n"


def update(page, shell):
    def run(match):
        return f"$ {match[1]}\n{cut_like(match[2], shell(match[1]))}"

    page.write_text(BLOCK.sub(lambda block: COMMAND.sub(run, block[0]), page.read_text()))


if __name__ == "__main__":
    folder = Path("/tmp/kymo")  # the output shows it
    folder.mkdir()
    try:
        shell = Shell(ROOT / "build/bin/kymo", folder)
        for page in PAGES:
            update(page, shell)
    finally:
        shutil.rmtree(folder)
