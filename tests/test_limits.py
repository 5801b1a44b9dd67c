"""When kymo runs out of room, the program goes on, and the sums and the cause are right."""

import pytest

COUNT = 40_000


def record_limited(kymo, build, kind, limit_mib=64):
    script = f'ulimit -v {limit_mib * 1024}; exec "$0" {kind} {COUNT} {limit_mib // 2}'
    run = kymo.record("sh", "-c", script, build("many_paths.c"))
    health = run.health()
    assert "too many different" in health["notes"]
    assert health["lost_events"] == 0
    assert "wrote into" not in health["notes"]
    assert "keep up" not in health["notes"]
    return run


@pytest.mark.parametrize("limit_mib", [40, 64])
def test_paths_beyond_the_limit_are_counted_and_summed(kymo, build, limit_mib):
    run = record_limited(kymo, build, "paths", limit_mib)
    files = run.view("files", "--all")
    named = sum(row["other_calls"] for row in files if row["path"].startswith("/missing/0"))
    assert 0 < named < COUNT
    assert files.named("/missing/(other files)", "path")["other_calls"] == COUNT - named


def test_regions_beyond_the_limit_are_counted(kymo, build):
    run = record_limited(kymo, build, "regions")
    calls = run.functions("--all").calls()
    named = sum(count for name, count in calls.items() if name.startswith("/missing/"))
    assert 0 < named < COUNT
    assert calls["(other regions)"] == COUNT - named


def test_a_limit_on_the_recorder_too_leaves_the_sums_whole(kymo, build):
    limited = ["sh", "-c", 'ulimit -v 200000; exec "$@"', "sh"]
    if b"__asan_init" in kymo.program.read_bytes():
        pytest.skip("a sanitizer needs more address space")
    script = f'for i in 1 2 3 4; do "$0" paths {COUNT} 0 & done; wait'
    run = kymo.record("sh", "-c", script, build("many_paths.c"), wrapper=limited)
    rows = [row for row in run.view("files", "--all") if row["path"].startswith(("/missing/", "/(other"))]
    assert sum(row["other_calls"] for row in rows) == 4 * COUNT
    assert "cut short" not in run.health()["notes"]
