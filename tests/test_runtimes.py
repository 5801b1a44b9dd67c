"""Programs with runtimes of their own give the result that they give alone, and any loss is told."""

import pytest
from harness import execute, need

GO = """package main
import ("fmt"; "sync"%s)
func main() {
    var group sync.WaitGroup
    sums := make([]int, 8)
    for n := range sums {
        group.Add(1)
        go func(n int) { defer group.Done(); for i := 0; i < 1e8; i++ { sums[n] += i %% (n + 2) } }(n)
    }
    group.Wait()
    fmt.Println(sums)
}
"""
JAVA = """public class Sums {
    public static void main(String[] words) {
        int failures = 0;
        for (int i = 0; i < 50000; i++)
            try { (i % 2 == 0 ? null : "text").length(); } catch (NullPointerException e) { failures++; }
        System.out.println(failures + " " + java.util.stream.LongStream.range(0, 300000000).parallel().sum());
    }
}
"""
NODE = """const {Worker} = require('worker_threads');
let sum = 0;
for (let i = 0; i < 2e8; i++) sum += i % 7;
new Worker('console.log(require("child_process").execSync("echo child") + "")', {eval: true});
console.log(sum);
"""


def assert_as_alone(kymo, *command, flags=()):
    alone = execute(command, cwd=kymo.folder)
    assert (alone.returncode, bool(alone.stdout)) == (0, True), alone.stderr
    run = kymo.record(*command, flags=flags)
    assert run.result.stdout == alone.stdout
    assert run.health()["complete"]
    return run


@pytest.mark.parametrize("flags", [[], ["--instrument"]], ids=str)
@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_sanitized(kymo, build, sanitizer, flags):
    run = assert_as_alone(kymo, "setarch", "-R", build("calls.c", f"-fsanitize={sanitizer}"), flags=flags)
    assert "Sanitizer" not in run.result.stderr
    assert not flags or run.functions().calls()["fibonacci"]


@pytest.mark.parametrize("links_libc", [False, True])
def test_go(kymo, shared_folder, links_libc):
    need("go")
    (kymo.folder / "sums.go").write_text(GO % ('; _ "os/user"' if links_libc else ""))
    assert (
        execute(["go", "build", "sums.go"], cwd=kymo.folder, env={"GOCACHE": str(shared_folder / "go")}).returncode == 0
    )
    health = assert_as_alone(kymo, "./sums", flags=["--instrument"]).health()
    assert ("Go" if links_libc else "static") in health["notes"]
    assert health["samples"] or "metrics only" in health["notes"] or "--sampling-signal" in health["notes"]


def test_java(kymo):
    need("java")
    (kymo.folder / "Sums.java").write_text(JAVA)
    assert assert_as_alone(kymo, "java", "Sums.java").health()["samples"]


def test_node(kymo):
    need("node")
    assert assert_as_alone(kymo, "node", "-e", NODE).health()["samples"]
