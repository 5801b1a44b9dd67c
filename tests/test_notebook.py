"""%%kymo in a real kernel."""

import json
import re

import pytest
from harness import PROGRAMS, Run, conda_prefix, execute

pytestmark = pytest.mark.slow

SETUP = """%load_ext kymo
import asyncio, kymo, time
def spin():
    end = time.thread_time() + 0.2
    while time.thread_time() < end: sum(range(1000))
def first(): spin()
def second(): spin()"""
FAILING = "def fail(): raise KeyError('<b>x</b>')\nfail()"
CELLS = {
    "setup": SETUP,
    "first": "%%kymo\nwith kymo.region('<i>mine</i>'): first()\nanswer = 42\nanswer",
    "failing": f"%%kymo\n{FAILING}",
    "failing alone": f"pass\n{FAILING}",
    "interrupted": "%%kymo\nprint('interrupt me', flush=True)\ntime.sleep(90)",
    "awaiting": "%%kymo\nawait asyncio.sleep(0.05)\nsecond()\nanswer + 1",
    "stacked": "%%kymo\n%%time\nsecond()\n7",
    "nested": "%%kymo\nget_ipython().run_cell('pass')\nsecond()",
    "mistyped": "%%kymo --hepa\nprint('ran')",
    "heap": "%%kymo --heap -o 'my; run'\ndef hoard(): return [str(i) for i in range(500_000)]\nkept = hoard()",
    "reloaded": "%reload_ext kymo",
    "again": "%%kymo\nfirst()",
}


def run_cells(kymo, build_folder, *wrapper):
    python = conda_prefix("python=3.13", "ipykernel") / "bin" / "python"
    places = {"PYTHONPATH": build_folder / "lib/kymo/python", "IPYTHONDIR": kymo.folder, "PYTHONDONTWRITEBYTECODE": 1}
    result = execute(
        [*wrapper, python, PROGRAMS / "python/notebook.py"],
        input=json.dumps(list(CELLS.values())),
        cwd=kymo.folder,
        env={name: str(value) for name, value in places.items()},
    )
    assert result.returncode == 0, result.stderr
    return dict(zip(CELLS, json.loads(result.stdout)))


def assert_like_any_cell(cells):
    assert {name: cell["error"] for name, cell in cells.items() if cell["error"] and name != "heap"} == {
        "failing": "KeyError",
        "failing alone": "KeyError",
        "interrupted": "KeyboardInterrupt",
        "mistyped": "UsageError",
    }
    assert [cells[name]["value"] for name in ("first", "awaiting", "stacked")] == ["42", "43", "7"]
    profiled, alone = (
        re.findall(r"line (\d+)|--> (.*)", "\n".join(cells[name]["traceback"])) for name in ("failing", "failing alone")
    )
    assert profiled == alone != []
    assert "--hepa" in cells["mistyped"]["text"]
    assert not re.search(r"(?m)^ran$", cells["mistyped"]["text"])
    for name in ("first", "failing", "interrupted", "awaiting", "stacked", "nested", "again"):
        assert cells[name]["text"].count(" wall, ") == 1, cells[name]["text"]
        assert set(cells[name]["types"]) <= {"text/plain"}
    for name, ran in {"first": "first", "awaiting": "second", "nested": "second", "again": "first"}.items():
        assert set(re.findall(r"(?m) (first|second)$", cells[name]["text"])) <= {ran}
        assert " spin\n" in cells[name]["text"]
    assert "<i>mine</i>" in cells["first"]["text"]


def test_in_a_plain_kernel(kymo, build_folder):
    cells = run_cells(kymo, build_folder)
    assert_like_any_cell(cells)
    largest = max(
        Run(kymo, kymo.folder / "my; run").view("heap"), key=lambda row: bool(row["stack"]) * row["unfreed_bytes"]
    )
    assert largest["site"].startswith("hoard ")


@pytest.mark.parametrize("flags", [(), ("--start-stopped",)])
def test_in_a_kernel_that_is_recorded_already(kymo, build_folder, flags):
    cells = run_cells(kymo, build_folder, kymo.program, "run", "-q", "--export", "none", *flags, "--")
    assert_like_any_cell(cells)
    assert "recording this kernel already" in cells["heap"]["text"]
