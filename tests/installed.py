"""Uses an installed kymo as an ordinary user would, away from the checkout."""

import os
import re
import shutil

from harness import Kymo, Run, execute, need
from omni import PLAIN_NAMES, Omnitrace

NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if os.getuid() == 0 else []
PLAIN = {"KYMO_CACHE_FOLDER": "none", "ASAN_OPTIONS": "", "UBSAN_OPTIONS": ""}
PYTHON = "/usr/bin/python3"
SCRIPT = """
import kymo
for _ in range(7):
    with kymo.region("batch"):
        assert kymo.present()
"""


def succeed(*command, **options):
    result = execute(command, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def move_and_use(tree, place, program):
    prefix = tree.rename(place / "moved über here")
    kymo = Kymo(prefix / "bin/kymo", place)
    assert kymo.record("sh", "-c", program, wrapper=NOBODY, env=PLAIN).functions().calls()["step"] == 30
    omni = Omnitrace(kymo)
    omni.run(*NOBODY, "omnitrace-run", "-P", "--", program, env=PLAIN)
    assert omni.calls()["step"] == 30
    return prefix


def pip(place, *arguments, **options):
    """With no index, so that whatever the package needed from one would be missed."""
    need(PYTHON)
    command = [*NOBODY, PYTHON, "-m", "pip", "--isolated", "--no-cache-dir", *arguments]
    return succeed(*command, cwd=place, env={"HOME": str(place), "PIP_NO_INDEX": "1"}, **options)


def pip_environment(place, requirement, **options):
    environment = place / "env"
    succeed(*NOBODY, PYTHON, "-m", "venv", "--without-pip", environment)
    pip(place, "--python", environment / "bin/python", "install", "--no-index", "--no-compile", requirement, **options)
    return environment


def use_commands(commands, place, program):
    kymo = Kymo(commands / "kymo", place)
    assert kymo.record(program, wrapper=NOBODY, env=PLAIN).functions().calls()["step"] == 30
    succeed(*NOBODY, commands / "omnitrace-run", "-P", "--", program, cwd=place, env={**PLAIN, **PLAIN_NAMES})
    assert re.search(r"step +\| +10 ", (place / "out/wall_clock.txt").read_text())

    # Python would set LC_CTYPE and ignore SIGXFSZ; a shell would add PWD and drop the function.
    bare = [*NOBODY, "env", "-i", "--ignore-signal=PIPE", "BASH_FUNC_module%%=() { :; }", f"HOME={place}"]
    for command in (["/usr/bin/env"], ["/bin/grep", "^SigIgn", "/proc/self/status"]):
        assert kymo.record(*command, wrapper=bare).result.stdout == succeed(*bare, *command)


def use_python(python, commands, place, **env):
    kymo = Kymo(commands / "kymo", place)
    options = {"cwd": place, "env": {**PLAIN, **PLAIN_NAMES, **env}}
    (place / "train.py").write_text(SCRIPT)
    succeed(*NOBODY, python, "-m", "kymo", "-o", "python-run", "--export", "none", "train.py", **options)
    assert Run(kymo, place / "python-run").functions().calls()["batch"] == 7

    shutil.rmtree(place / "out", ignore_errors=True)
    script = "import omnitrace\nfor _ in range(4):\n with omnitrace.user.region('epoch'): pass"
    succeed(*NOBODY, python, "-c", script, cwd=place, env={**options["env"], "OMNITRACE_PROFILE": "on"})
    assert re.search(r"epoch +\| +4 ", (place / "out/wall_clock.txt").read_text())
    typed = "import kymo, os; assert os.path.exists(kymo.__path__[0] + '/py.typed')"
    succeed(*NOBODY, python, "-c", typed, **options)
