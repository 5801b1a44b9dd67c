"""The web report in Chromium, and the server that offers it."""

import http.client
import os
import re
import signal

import pytest
from browser import drive
from harness import assert_refused, execute, need, perfetto_sql


def page_of(run):
    page = run.folder / "page.html"
    result = run.kymo("export", run.folder, "--format", "html", "-o", page)
    assert result.returncode == 0, result.stderr
    return page


def test_search_zoom_and_sort(kymo, build):
    assert kymo("run", "-q", "-o", "run", "--", build("shares.c")).returncode == 0
    seen = drive("explore", kymo.folder / "run/report.html", "thirty")
    assert seen["whole"]["sixty"] > seen["whole"]["thirty"] > seen["whole"]["ten"]
    assert seen["matches"] == ["thirty"]
    assert float(re.search(r"([\d.]+)%", seen["found"])[1]) == pytest.approx(seen["whole"]["thirty"], abs=1)
    assert seen["zoomed"]["thirty"] == 100
    assert "sixty" not in seen["zoomed"]
    assert seen["escaped"] == seen["whole"]
    assert seen["selected"] in seen["whole"]
    assert {"sixty", "inlined_part"} <= set(seen["leaves"])
    assert "napper" in seen["blocked"]
    assert "sixty" not in seen["blocked"]
    assert seen["ascending"] == seen["descending"][::-1] != seen["descending"]
    assert seen["ascending"].index("main") < seen["ascending"].index("sixty") < seen["ascending"].index("ten")
    assert seen["filtered"] == ["thirty"]
    assert seen["light"] != seen["dark"]


@pytest.mark.parametrize("mpi", ["openmpi"], indirect=True)
def test_sections_follow_the_data(kymo, build, mpi):
    ranks = drive("look", page_of(mpi.record(mpi.ranks, "uneven")))
    assert ranks["sections"][0] == "findings"
    assert "Rank 1 is late" in ranks["text"]
    assert "BURN_MS(ms);" in ranks["text"]
    assert ranks["shapes"]["counters"]
    assert not ranks["overflows"]
    assert "causal" not in ranks["sections"]
    assert "traffic" in drive("look", page_of(mpi.record(mpi.ranks, "messages")))["sections"]
    flags = ["-o", "causal", "--speedups", "50", "--experiment-length", "0.06"]
    assert kymo("causal", *flags, "--", build("bottlenecks.c"), "barrier", 2).returncode == 0
    causal = drive("look", kymo.folder / "causal/report.html")
    assert causal["shapes"]["causal"]
    assert "traffic" not in causal["sections"]


@pytest.mark.slow
def test_hundred_million_events(kymo, build):
    run = kymo.trace(build("calls.c"), 50_000_000)
    assert run.health()["events"] >= 100_000_000
    assert page_of(run).stat().st_size < 5_000_000
    assert "tiny" in drive("look", page_of(run))["text"]


@pytest.mark.slow
def test_one_click_opens_perfetto(kymo, build):
    run = kymo.record(build("regions.c"))
    folder = perfetto_sql("--ui-dir").stdout.strip()
    assert "regions" in drive("perfetto", page_of(run), run.export(run.folder / "trace"), folder)["title"]


@pytest.fixture
def served(kymo, build):
    run = kymo.record(build("regions.c"))
    server = kymo.start("view", run.folder)
    try:
        port = int(re.search(r"http://127\.0\.0\.1:(\d+)/", server.stdout.readline())[1])
        assert f"ssh -L {port}:" in server.stdout.readline()
        yield run, port
    finally:
        server.send_signal(signal.SIGINT)
        server.communicate()
    assert server.returncode == 0


def fetch(port, path, method="GET", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request(method, path, headers=headers)
    response = connection.getresponse()
    return response.status, response.read()


def test_view_serves_only_the_run(kymo, served):
    run, port = served
    assert fetch(port, "/") == (200, page_of(run).read_bytes())
    assert fetch(port, "/trace.pftrace") == (200, run.export(run.folder / "trace").read_bytes())
    for path in ("/page.html", f"/{run.capture.name}", "/../run-1/page.html", "/%2e%2e/"):
        assert fetch(port, path)[0] == 404
    assert fetch(port, "/", "POST")[0] == 405
    assert fetch(port, "/", Host="localhost.invalid")[0] == 403
    with open("/proc/net/tcp") as sockets:
        assert re.findall(rf"(\w+):{port:04X} \S+ 0A ", sockets.read()) == ["0100007F"]
    assert_refused(kymo("view", run.folder, "--port", port), 1, port, "--port")


def test_view_refuses_other_users(served):
    if os.getuid():
        pytest.skip("only root can be another user")
    need("/usr/bin/python3")
    script = (
        f"import http.client as h; c = h.HTTPConnection('127.0.0.1', {served[1]}); "
        "c.request('GET', '/'); print(c.getresponse().status)"
    )
    assert execute(["/usr/bin/python3", "-c", script], user=65534, cwd="/").stdout == "403\n"
