"""--rank narrows a report to some ranks."""

import pytest
from harness import assert_refused
from timeline import MS, Timeline


@pytest.fixture
def job(generate):
    timeline = Timeline()
    timeline.process("mpirun").main.work(5 * MS, "launch")
    ranks = timeline.ranks(6)
    for rank in ranks:
        rank.work((rank.rank + 1) * MS, "solve")
    ranks.barrier(1 * MS)
    return generate(timeline)


@pytest.mark.parametrize(
    ("options", "ranks"), [(["0"], [0]), (["1-3"], [1, 2, 3]), (["0,4-9"], [0, 4, 5]), (["5", "--rank", "2"], [2, 5])]
)
def test_only_those_ranks_count(job, options, ranks):
    functions = job.functions("--rank", *options)
    assert functions.named("solve")["cpu_ns"] == sum(rank + 1 for rank in ranks) * MS
    assert "launch" not in functions.names()
    waits = {row["rank"]: row["wait_ns"] for row in job.view("ranks", "--rank", *options)}
    assert waits == {rank: (5 - rank) * MS for rank in ranks}


def test_the_summary_names_the_filter(kymo, job):
    assert "filter: --rank 1-3\n" in kymo("report", job.folder, "--rank", "1-3").stdout


@pytest.mark.parametrize("ranks", ["x", "3-1", "1,", "-2", "1-", "1 2"])
def test_a_malformed_list_is_refused(kymo, job, ranks):
    assert_refused(kymo("report", job.folder, f"--rank={ranks}"), 2, "--rank", ranks)


def test_an_absent_rank_is_refused(kymo, job):
    assert_refused(kymo("report", job.folder, "--rank", "6"), 2, "no process")
