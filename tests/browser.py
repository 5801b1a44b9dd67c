"""Opens reports in Chromium, which gets no network."""

import atexit
import functools
import json
import os
import re
import shutil
import subprocess

from harness import ROOT, conda_prefix, need

ISOLATE = ["unshare", "--net", *(["--map-root-user"] if os.getuid() else [])]


def node(script):
    """The command that runs one of tests/tools, and the variables that it needs."""
    need("chromium", "unshare")
    prefix = conda_prefix("playwright=1.60")
    modules = next(prefix.glob("lib/node_modules/**/playwright-core/package.json")).parents[1]
    variables = {"NODE_PATH": str(modules), "CHROMIUM": shutil.which("chromium")}
    return [prefix / "bin/node", ROOT / "tests/tools" / script], variables


@functools.cache
def shared_browser():
    """Starting Chromium takes longer than most tests do."""
    browser = Browser()
    atexit.register(browser.close)
    return browser


def drive(scene, page, *arguments):
    """Plays a scene of tools/drive-report.js."""
    seen = shared_browser()("drive", scene, page, *arguments)
    assert seen["errors"] == []
    assert seen["requests"] == [f"file://{page}"]
    return seen


class Browser:
    """One window. Calling it with the name of a method of Playwright's page runs that; an error in the page fails."""

    def __init__(self):
        need("ip")
        command, variables = node("remote-page.js")
        self.process = subprocess.Popen(
            [*ISOLATE, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, **variables},
        )

    def close(self):
        self.process.communicate()

    def __call__(self, *words):
        print(json.dumps(words, default=str), file=self.process.stdin, flush=True)
        answer = json.loads(self.process.stdout.readline())
        assert not answer["errors"], answer["errors"]
        return answer.get("result")

    def serve(self, program, *arguments):
        return re.search(r"http://\S+/", self("serve", program, "view", *arguments))[0]

    def open(self, address, size=(1366, 768), theme="light"):
        self("open", *size, theme)
        self.do("goto", address)

    def do(self, *words):
        """Also waits until the page has all that it has asked for."""
        self(*words)
        self.until("document.querySelector('.bar:not(.busy)')")

    def until(self, condition):
        self("until", condition)

    def each(self, selector, expression="e.textContent"):
        return self("evaluate", f"[...document.querySelectorAll({json.dumps(selector)})].map((e) => {expression})")

    def text(self, selector):
        return " ".join(self.each(selector, "e.innerText"))

    def table(self, section):
        """Its rows, by the names of the columns."""
        names = self.each(f"#{section} th button", "e.dataset.column")
        rows = self.each(f"#{section} tbody tr", "[...e.cells].map((cell) => cell.textContent.trim())")
        return [dict(zip(names, row, strict=True)) for row in rows]
