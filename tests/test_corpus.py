"""Hard programs behave under kymo as they do alone, and every call of `mark` is counted."""

import re
import subprocess

import pytest
from harness import ROOT, execute

CASES = sorted((ROOT / "tests" / "corpus").glob("[a-z]*"))
MODES = {
    "sample": ["-f", "2000"],
    "instrument": ["--instrument", "--overhead", "off"],
    "rewrite": ["--overhead", "off"],
    "loops": ["--loops", "--overhead", "off"],
    "blocks": ["--coverage", "block"],
    "capped": ["--instrument", "--overhead", "0.1"],
    "libraries": ["-MI", ".", "--overhead", "off"],
}


@pytest.fixture(scope="module", params=CASES, ids=lambda path: path.stem)
def case(request, tmp_path_factory):
    source, folder = request.param, tmp_path_factory.mktemp(request.param.stem)
    header = dict(re.findall(r"^// (build|marks|status): (.*)$", source.read_text(), re.M))
    program = folder / source.stem
    subprocess.run(header["build"].format(src=source, exe=program, dir=folder), shell=True, check=True)
    alone = execute([program], cwd=folder)
    assert (alone.returncode if alone.returncode >= 0 else 128 - alone.returncode) == int(header["status"])
    return program, alone, int(header["marks"])


@pytest.mark.parametrize("mode", MODES)
def test_behaves_as_alone(kymo, case, mode):
    program, alone, marks = case
    command = kymo.rewrite(program, name=program.with_suffix(".inst")) if mode == "rewrite" else program
    run = kymo.record(command, flags=["-q", *MODES[mode]], status=alone.returncode, cwd=program.parent)
    assert run.result.stdout == alone.stdout
    health = run.health()
    assert health["events"] > 0
    assert health["lost_events"] == 0
    if mode == "blocks":
        assert sum(row["calls"] or 0 for row in run.view("coverage") if row["function"] == "mark") == marks
    elif mode not in ("sample", "capped"):
        assert sum(row["calls"] or 0 for row in run.functions() if row["name"] == "mark") == marks
