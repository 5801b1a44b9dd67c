"""Programs with runtimes of their own give the result that they give alone, and any loss is told."""

import pytest
from harness import execute, need

GO = """package main
import ("fmt"; "sync"%s)
//go:noinline
func sum(n int) (total int) { for i := 0; i < 1e8; i++ { total += i ^ n }; return }
func main() {
    var group sync.WaitGroup
    sums := make([]int, 8)
    for n := range sums {
        group.Add(1)
        go func(n int) { defer group.Done(); sums[n] = sum(n) }(n)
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


@pytest.mark.parametrize(
    ("imports", "mode"), [('; _ "os/user"', "exe"), ("", "exe"), ("", "pie")], ids=["libc", "static", "pie"]
)
def test_go(kymo, shared_folder, imports, mode):
    need("go")
    (kymo.folder / "sums.go").write_text(GO % imports)
    build = ["go", "build", f"-buildmode={mode}", "sums.go"]
    assert execute(build, cwd=kymo.folder, env={"GOCACHE": str(shared_folder / "go")}).returncode == 0
    run = assert_as_alone(kymo, "sh", "-c", "./sums; true", flags=["--instrument"] if imports else [])
    health = run.health()
    assert ("Go" if imports else "static") in health["notes"]
    assert "in no sample" not in health["notes"]
    # The leaf has no frame, so frame pointers alone would skip its caller.
    leaves = {path: row["self_samples"] for path, row in run.paths().items() if row["self_samples"]}
    sampled = {path[-2:]: count for path, count in leaves.items() if path[-1] == "main.sum"}
    assert sampled.keys() == {("main.main.func1", "main.sum")}
    assert sum(sampled.values()) >= max(20, health["samples"] / 2)


def test_java(kymo):
    need("java")
    (kymo.folder / "Sums.java").write_text(JAVA)
    assert assert_as_alone(kymo, "java", "Sums.java").health()["samples"]


def test_node(kymo):
    need("node")
    assert assert_as_alone(kymo, "node", "-e", NODE).health()["samples"]
