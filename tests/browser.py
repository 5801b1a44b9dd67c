"""Opens reports in Chromium, which gets no network."""

import json
import os
import shutil

from harness import ROOT, conda_prefix, execute, need


def drive(scene, page, *arguments):
    need("chromium", "unshare")
    prefix = conda_prefix("playwright=1.60")
    modules = next(prefix.glob("lib/node_modules/**/playwright-core/package.json")).parents[1]
    isolate = ["unshare", "--net", *(["--map-root-user"] if os.getuid() else [])]
    command = [*isolate, prefix / "bin/node", ROOT / "tests/tools/drive-report.js", scene, page, *arguments]
    result = execute(command, env={"NODE_PATH": str(modules), "CHROMIUM": shutil.which("chromium")})
    assert result.returncode == 0, result.stderr
    seen = json.loads(result.stdout)
    assert seen["errors"] == []
    assert scene == "perfetto" or seen["requests"] == [f"file://{page}"]
    return seen
