"""The web report in Chromium, and the server that offers it."""

import http.client
import json
import os
import re
import signal
import socket
from contextlib import contextmanager

import pytest
from browser import drive
from harness import assert_refused, execute, need, perfetto_sql, wait_until
from timeline import MS, Timeline, line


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
    assert "timeline" in ranks["sections"]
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
def test_one_click_opens_perfetto(kymo, build, browser):
    browser.open(browser.serve(kymo.program, kymo.record(build("regions.c")).folder))
    browser("standIn", "https://ui.perfetto.dev", perfetto_sql("--ui-dir").stdout.strip())
    assert "regions" in browser("popup", "text=Open in Perfetto", ".pan-and-zoom-content")


@contextmanager
def serving(kymo, run):
    server = kymo.start("view", run.folder)
    try:
        port = int(re.search(r"http://127\.0\.0\.1:(\d+)/", server.stdout.readline())[1])
        assert f"ssh -L {port}:" in server.stdout.readline()
        yield server, port
    finally:
        server.send_signal(signal.SIGINT)
        server.communicate()
    assert server.returncode == 0


@pytest.fixture
def served(kymo, build):
    run = kymo.record(build("regions.c"))
    with serving(kymo, run) as (_, port):
        yield run, port


def fetch(port, path, method="GET", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request(method, path, headers=headers)
    response = connection.getresponse()
    return response.status, response.read()


def test_view_serves_only_the_run(kymo, served):
    run, port = served
    assert fetch(port, "/report.html") == (200, page_of(run).read_bytes())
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


def test_view_checks_parameters(kymo, generate):
    own, other = kymo.folder / "own.c", kymo.folder / "other.c"
    own.write_text("first\nsecond\n")
    other.write_text("not of this run\n")
    timeline = Timeline()
    timeline.ranks(2)[0].work(10 * MS, line("work", str(own), 2))
    with serving(kymo, generate(timeline)) as (_, port):
        for query, words in {
            "report?from=soon": "from: 'soon' is not a time",
            "report?from=-1": "from:",
            "report?to=nan": "to:",
            "report?from=2&to=1": "must end later",
            "report?rank=x": "not a list of ranks",
            "report?rank=3-1": "not a list of ranks",
            "report?rank=7": "no process of this run matches",
            "report?pid=a.*": "not a list of numbers",
            "report?tid=1,": "not a list of numbers",
            "report?rank=0&rank=1": "twice",
            "report?top=1": "no parameter 'top'",
            "run?rank=0": "no parameter",
            "source": "no code of this run",
            f"source?file={other}": "no code of this run",
            f"source?file={own}&line=99999999999": "line:",
        }.items():
            status, body = fetch(port, f"/api/{query}")
            assert (status, words in body.decode()) == (400, True), (query, body)
        lines = json.loads(fetch(port, f"/api/source?file={own}&line=2")[1])["lines"]
        assert [text for *_, text in lines] == ["first", "second"]
        assert fetch(port, "/api/report", **{"Sec-Fetch-Site": "cross-site"})[0] == 403
        parts = [json.loads(part) for part in fetch(port, "/api/report?rank=0")[1].split(b"\x1e")[1:]]
        assert (parts[0]["cpu"], parts[-1]["isComplete"]) == (10 * MS, True)


def test_a_slow_request_holds_up_no_other_and_ends_with_its_client(kymo, generate):
    timeline = Timeline(sampling_period=0)
    main = timeline.process().main
    with timeline.repeat(400_000, 2000), main.call("tiny"):
        main.work(1000)

    def workers(server):
        return execute(["ps", "-o", "pid=", "--ppid", server.pid]).stdout.split()

    with serving(kymo, generate(timeline)) as (server, port):
        # The trace is larger than the sockets' buffers, so its worker cannot finish while nobody reads.
        with socket.socket() as stalled:
            stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            stalled.connect(("127.0.0.1", port))
            stalled.sendall(b"GET /trace.pftrace HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert stalled.recv(12) == b"HTTP/1.1 200"
            (worker,) = workers(server)
            os.kill(int(worker), signal.SIGSTOP)
            assert [fetch(port, path)[0] for path in ("/", "/api/run", "/api/report?to=0.001")] == [200] * 3
            assert worker in workers(server)
        wait_until(lambda: not workers(server))
