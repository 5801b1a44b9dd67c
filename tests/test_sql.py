"""The SQLite and pprof exports in their own tools, and kymo query."""

import json
import re

import pytest
from harness import assert_refused, execute, need
from timeline import MS, Timeline


def test_sqlite_totals_match(kymo, build):
    need("sqlite3")
    run = kymo.trace(build("calls.c"))
    assert kymo("export", run.folder, "--format", "sqlite", "-o", "run.db").returncode == 0

    def ask(query):
        ours = json.loads(kymo("query", run.folder, query, "--format", "json").stdout)
        assert ours == json.loads(execute(["sqlite3", "-json", kymo.folder / "run.db", query]).stdout)
        return [tuple(row.values()) for row in ours]

    functions = run.functions()
    assert dict(ask("select name, total_ns from functions")) == {row["name"]: row["total_ns"] for row in functions}
    assert dict(ask("select name, count(*) from slices where source is null group by 1")) == functions.calls()
    ((slow_ns,),) = ask("select sum(duration_ns) from slices where name = 'slow'")
    assert slow_ns == pytest.approx(functions.named("slow")["total_ns"], rel=0.001)
    assert ask("select distinct b.name from slices a join slices b on b.id = a.parent where a.name = 'tiny'") == [
        ("many_tiny",)
    ]
    blocked = "select sum(blocked_ns) from samples where stack in (select id from stacks where name = 'slow')"
    assert ask(blocked) == [(functions.named("slow")["blocked_ns"],)]


@pytest.fixture
def ask(kymo, generate):
    timeline = Timeline()
    main = timeline.process().main
    with main.call("solve"):
        main.work(3 * MS)
    run = generate(timeline)

    def rows(query):
        result = kymo("query", run.folder, query, "--format", "json")
        assert result.returncode == 0, result.stderr
        return [tuple(row.values()) for row in json.loads(result.stdout)]

    return rows


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("select count(*) from SAMPLES", 3),
        ('select calls from main."functions"', 1),
        ("select duration_ns from functions join slices using (name)", 3 * MS),
        ("create view mine as select * from tree; select name from mine", "solve"),
        ("begin; create index quick on slices (name); select count(*) from slices, threads", 1),
        ("delete from functions; select count(*) from functions, lines", 0),
        ("pragma table_info(readings)", 0),
        ("select name from pragma_table_info('traffic')", "from"),
        ("select count(*) from sqlite_master where name in ('gpu', 'stacks')", 2),
        ("select count(*) > 20 from sqlite_schema", 1),
    ],
)
def test_a_query_gets_the_tables_that_it_uses(ask, query, expected):
    assert ask(query)[0][0] == expected


def test_a_query_gets_no_other_table(ask):
    """Names in texts, columns and comments are no tables, and events take long to fill."""
    query = "create table mine as select 'slices', samples from functions; /* mpi */ pragma main.table_list"
    assert {row[1] for row in ask(query)} == {"functions", "mine", "sqlite_schema"}


def test_bad_queries(kymo):
    folder = kymo.record("true").folder
    assert_refused(kymo("query", folder, "select nothing from functions"), 2, "nothing")
    assert_refused(kymo("query", folder, "selec 1"), 2, "selec")
    assert_refused(kymo("query"), 2, "query")


def test_pprof_totals_match(kymo, build, shared_folder):
    need("go")
    run = kymo.record(build("shares.c"))
    assert kymo("export", run.folder, "--format", "pprof", "-o", "profile").returncode == 0
    for kind, column, names in (("cpu", "cpu_ns", ["main", "sixty", "ten"]), ("blocked", "blocked_ns", ["napper"])):
        command = ["go", "tool", "pprof", "-top", "-unit=ns", f"-sample_index={kind}", kymo.folder / "profile"]
        result = execute(command, env={"GOCACHE": str(shared_folder / "go")})
        theirs = {name: int(ns) for ns, name in re.findall(r"(?m) (\d+)ns +\S+% +(\S+)$", result.stdout)}
        for name in names:
            assert theirs[name] == pytest.approx(run.functions().named(name)[column], abs=1)
