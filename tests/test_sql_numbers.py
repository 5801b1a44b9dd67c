import json

NUMBERS = [-1, -1234567, -(2**53) - 1, -(2**63), 2**53 + 1, 2**63 - 1, 0, -1234567.25, 0.1 + 0.2, 123456.5]


def test_a_query_rounds_no_number(kymo):
    run = kymo.record("true")
    query = " union all ".join(f"select {number!r} as n" for number in NUMBERS)

    def printed(name):
        return kymo("query", run.folder, query, "--format", name).stdout

    assert [row["n"] for row in json.loads(printed("json"))] == NUMBERS
    assert printed("csv").split() == printed("text").split() == ["n", *map(repr, NUMBERS)]
    assert kymo("query", run.folder, "select -2500000 as gain_ns").stdout.split() == ["gain_ns", "-2.50", "ms"]
