"""One selection narrows the whole page, under kymo view and in report.html. The runs are generated."""

import os
import re
from urllib.parse import parse_qsl

import pytest
from harness import wait_until
from timeline import MS, Frame, S, Timeline, line, mpi_function
from timeline.snapshots import Snapshot
from timeline.stuck import StuckJob

SOURCE = "".join(f"statement_{number}();\n" for number in range(1, 101))


@pytest.fixture
def job(kymo, generate):
    """Four ranks relax for 800 ms in all, and then for 800 ms rank 3 refines while the others wait."""
    source = kymo.folder / "solver.c"
    source.write_text(SOURCE)
    timeline = Timeline(sampling_period=10 * MS)
    ranks = timeline.ranks(4)
    for rank in ranks:
        with rank.inside("main"):
            rank.work(800 * MS, line("relax", str(source), 20))
            rank.work(800 * MS * (rank.rank == 3), line("refine", str(source), 70))
    ranks.barrier(0)
    return generate(timeline)


@pytest.fixture
def training(generate):
    """Steps of 100 ms, of which the 5th and the 10th also save for 300 and 400 ms."""
    timeline = Timeline()
    main = timeline.process().main
    with main.inside("train"):
        for step in range(1, 13):
            with main.region("batch"):
                main.work(100 * MS, "descend")
                main.block({5: 300, 10: 400}.get(step, 0) * MS, "save")
    return generate(timeline)


def file_of(run):
    page = run.folder / "page.html"
    assert run.kymo("export", run.folder, "--format", "html", "-o", page).returncode == 0
    return f"file://{page}"


@pytest.fixture(params=["served", "file"])
def address_of(request, kymo, browser):
    return file_of if request.param == "file" else lambda run: browser.serve(kymo.program, run.folder)


def state(browser):
    return dict(parse_qsl(browser("evaluate", "location.hash.slice(1)")))


def frames(browser):
    return set(browser.each(".frame"))


def source_times(browser):
    rows = browser.each(".source tbody tr", "[...e.cells].map((cell) => cell.textContent)")
    return {int(number): total for _, total, number, _ in rows if total}


def test_a_selection_narrows_everything(browser, job, address_of):
    address = address_of(job)
    browser.open(address + "#from=0.8&to=1.2&rank=3")
    assert "rank 3, 0.800 to 1.200 s (400 ms)" in browser.text(".summary")
    assert browser.text(".times") == "400 ms wall · 400 ms CPU"
    assert frames(browser) == {"all", "main", "refine"}
    assert {row["name"]: row["cpu_ns" if "cpu_ns" in row else "total_ns"] for row in browser.table("tables")} == {
        "main": "400 ms",
        "refine": "400 ms",
    }
    assert source_times(browser) == {70: "400 ms"}

    browser.do("goto", address + "#rank=0-1&to=0.8&table=threads")
    browser.until("document.querySelector('.times').textContent === '800 ms wall · 1.60 s CPU'")
    assert frames(browser) == {"all", "main", "relax"}
    assert source_times(browser) == {20: "1.60 s"}
    assert len(browser.table("tables")) == 2

    browser.do("goto", address + "#rank=9")
    browser.until("document.querySelector('[role=alert]')")
    assert not frames(browser)
    browser.do("click", "text=Clear")
    assert "Rank 3 is late" in browser.text("#findings")


def test_findings_are_of_the_selection(kymo, browser, job):
    browser.open(browser.serve(kymo.program, job.folder))
    assert "Rank 3 is late" in browser.text("#findings")
    browser("click", "text=Select…")
    browser("fill", "[name=to]", "0.8")
    browser.do("keys", "Enter")
    assert state(browser) == {"to": "0.8"}
    assert "is late" not in browser.text("#findings")
    assert "relax takes 800 ms" in browser.text("#findings")

    tid = job.view("threads", "--rank", 3)[0]["tid"]
    browser.do("click", "text=Clear")
    browser.do("click", "#tables button[value=threads]")
    browser.do("click", f"#tables tbody tr:has-text('{tid}') a >> nth=1")
    assert f"thread {tid}" in browser.text(".summary")
    assert browser.text(".times") == "1.60 s wall · 1.60 s CPU"


def test_a_file_says_what_it_cannot_narrow(browser, job):
    address = file_of(job)
    browser.open(address + "#from=0.83&to=1.18")
    assert "the figures are of 0.800 to 1.200 s" in browser.text("header")
    assert "Of the whole run. kymo view narrows" in browser.text("#findings h2")
    assert browser.text("#flame h2") == "Flame graph"
    browser.do("goto", address + "#tid=1")
    browser.until("document.querySelector('header').innerText.includes('cannot select processes or threads')")
    assert "kymo view" in browser.text("footer")


def test_a_file_of_many_ranks_stays_small(browser, generate):
    timeline = Timeline(sampling_period=10 * MS)
    for rank in timeline.ranks(512):
        rank.work(160 * MS, f"part_{rank.rank}")
    address = file_of(generate(timeline))
    assert os.path.getsize(address.removeprefix("file://")) < 1_500_000
    browser.open(address + "#rank=301")
    assert "the figures are of ranks 300-303" in browser.text("header")
    assert frames(browser) == {"all", *(f"part_{rank}" for rank in range(300, 304))}


def test_the_address_holds_the_state(kymo, browser, job):
    browser.open(browser.serve(kymo.program, job.folder) + "#from=0.4")
    browser.do("click", "text=Dark")
    browser.do("click", "text=Bottom-up")
    browser.do("click", ".frame:text-is('refine')")
    browser.do("fill", "#flame input", "mai")
    browser.do("click", "#tables button[value=ranks]")
    browser.do("click", "#tables th button[data-column=rank]")

    def seen():
        ranks = [row["rank"] for row in browser.table("tables")]
        theme = browser.each("html", "e.dataset.theme")
        return browser.text(".summary"), frames(browser), browser.each(".frame.match"), ranks, theme

    before = seen()
    assert before[1:] == ({"all", "refine", "main"}, ["main"], ["3", "2", "1", "0"], ["dark"])
    browser.open(browser("evaluate", "location.href"))
    assert seen() == before
    assert browser.each("#flame, #tables", "e.getBoundingClientRect().top < innerHeight / 2")[0]

    browser.do("click", "text=Clear")
    assert "the whole run" in browser.text(".summary")
    browser.do("goBack")
    browser.until("document.querySelector('.selection.narrowed')")
    assert seen() == before


def test_a_finding_is_a_way_in(browser, job, address_of):
    browser.open(address_of(job))
    (cost,) = browser.each("#findings li:first-child .cost .faint")
    ways = "#findings li:first-child .ways"

    browser.do("click", f"{ways} >> text=Frames")
    assert browser.text("#flame .details").startswith(f"{cost} (100.0%)")
    assert browser.text(".found").startswith(f"{cost} (100.0%)")
    assert browser.each(".frame.match") == ["refine"]

    browser.do("click", f"{ways} >> text=solver.c:70")
    browser.until("document.querySelector('.source .target')")
    assert "statement_70();" in browser.text(".source .target")
    assert browser.each(".source .target", "e.getBoundingClientRect().bottom < innerHeight") == [True]

    browser.do("click", f"{ways} >> text=Table")
    assert browser.text("#tables [aria-label=View] [aria-pressed=true]") == "ranks"

    browser.do("click", f"{ways} >> text=Timeline")
    assert state(browser)["tab"] == "timeline"
    assert [float(state(browser)[end]) for end in ("from", "to")] == pytest.approx([0.8, 1.6], abs=0.01)


def test_advice_points_to_the_page(browser, training):
    browser.open(file_of(training))
    assert any("--view steps" in row["advice"] for row in training.view("findings"))
    assert "--" not in browser.text("#findings")
    browser.do("click", "text=The steps table")
    assert len(browser.table("tables")) == 12


def test_the_stretch_of_an_outlier_is_that_call(browser, generate):
    timeline = Timeline()
    main = timeline.process().main
    for number in range(40):
        with main.call("serve"):
            main.work((300 if number == 30 else 2) * MS)
    browser.open(file_of(generate(timeline)))
    browser.do("click", "#findings li:has-text('One call of serve') .ways >> text=Timeline")
    assert (state(browser)["from"], state(browser)["to"]) == ("0.06", "0.36")


def test_a_rank_against_the_others(browser, job):
    browser.open(file_of(job) + "#rank=3")
    browser.do("click", "text=Compare with the other ranks")
    assert "rank 3 against ranks 0-2" in browser.text(".summary")
    assert "spends more in refine (+800 ms)" in browser.text("#comparison")
    rows = {row["name"]: row for row in browser.table("comparison")}
    assert (rows["relax"]["selected_ns"], rows["relax"]["baseline_ns"]) == ("800 ms", "800 ms")
    colours = dict(browser.each(".frame", "[e.textContent, e.style.background]"))
    assert "worse" in colours["refine"]
    assert colours["relax"] == "var(--frame-plain)"


def test_a_slow_step_against_a_usual_one(kymo, browser, training):
    browser.open(browser.serve(kymo.program, training.folder))
    heights = browser.each(".step > div", "[parseFloat(e.style.height), e.className]")
    assert heights == [{5: [80, "slow"], 10: [100, "slow"]}.get(step, [20, ""]) for step in range(1, 13)]
    browser.do("click", ".step >> nth=4")
    assert browser.text(".times").startswith("400 ms wall")
    assert len(browser.each(".step.outside")) == 11
    browser.do("click", "text=Compare step 5 with a usual one")
    assert "The selection spends more in save (+300 ms)." in browser.text("#comparison")


def test_efficiency_is_a_tree_of_bars(browser, job):
    browser.open(file_of(job))
    widths = browser.each("#efficiency .gauge > div", "parseFloat(e.style.width)")
    assert widths == pytest.approx([100 * row["value"] for row in job.view("efficiency")], abs=0.01)
    assert widths[0] == 62.5


def test_the_groups_of_a_hang(browser, generate):
    timeline = Timeline()
    ranks = timeline.ranks(8)
    for rank in ranks:
        rank.work(10 * MS, "main")
    last = Snapshot(timeline, 60 * S, cancelled=True)
    for rank in ranks:
        if rank.rank == 5:
            last.runs(rank, "main", line("load_shard", "/home/user/loader.c", 88))
        else:
            frames = ["main", mpi_function("MPI_Allreduce")]
            last.spins(rank, "collective", "MPI_Allreduce", 2 * S, frames, waits_for=[range(5, 6)])
    browser.open(file_of(generate(timeline)))
    odd, usual = browser.each(".group", "e.innerText")
    assert odd.startswith("rank 5") and "load_shard loader.c:88" in odd
    assert usual.startswith("ranks 0-4,6") and "MPI_Allreduce for 58.0 s" in usual and "waits for rank 5" in usual
    colours = browser.each(".rank-map > div", "e.style.background")
    assert [colour == colours[0] for colour in colours] == [rank != 5 for rank in range(8)]


def test_a_hang_leads_to_its_groups(browser, generate):
    job = StuckJob(4)
    job.in_collective(job.ranks[:3], "MPI_Allreduce", 10)
    job.computes(job.ranks[3], "solve")
    browser.open(file_of(generate(job.close())))
    browser.do("click", "#findings li:first-child >> text=Where each thread is")
    assert state(browser)["tab"] == "groups"
    odd, usual = browser.each(".group", "e.innerText")
    assert odd.startswith("rank 3") and "solve app.c:30" in odd
    assert "waits for rank 3" in usual


def test_scaling_as_a_page(kymo, browser, generate):
    runs = []
    for count in (1, 2, 4):
        timeline = Timeline()
        ranks = timeline.ranks(count)
        ranks[0].work(100 * MS, "assemble")
        ranks.collective("MPI_Bcast", 0, root=ranks[0])
        for rank in ranks:
            rank.work(400 // count * MS, "relax")
        ranks.barrier(0)
        runs.append(generate(timeline).folder)
    assert kymo("scaling", *runs, "-o", "scaling.html").returncode == 0
    browser.open(f"file://{kymo.folder}/scaling.html")
    assert "the speed-up is 2.50 of an ideal 4" in browser.text("#scaling")
    assert browser.each("#scaling .card:first-child circle") == ["size 1: 1", "size 2: 1.67", "size 4: 2.5"]
    assert browser.each(".gauge > div", "e.title")[-2:] == ["ideal time: 125 ms", "assemble: 75.0 ms"]


def test_source_has_python_and_says_what_is_missing(kymo, browser, generate):
    script, secret = kymo.folder / "train", kymo.folder / "id_rsa"
    script.write_text("#!/usr/bin/env python3\n" + "\n" * 20 + "time.sleep(1)\n")
    secret.write_text("private\n")
    timeline = Timeline()
    main = timeline.process().main
    main.block(500 * MS, Frame("nap", "train", str(script), 22, kind="PYTHON"), "clock_nanosleep")
    main.work(400 * MS, line("gone", "/no/such/folder/gone.c", 5))
    main.work(100 * MS, line("odd", str(secret), 1))
    browser.open(file_of(generate(timeline)))
    listings = {text.split()[0]: text for text in browser.each(".listing", "e.innerText")}
    assert re.search(r"500 ms\s+22\s+time.sleep\(1\)", listings[str(script)])
    assert "There is no such file" in listings["/no/such/folder/gone.c"]
    assert "not that of a source file" in listings[str(secret)]
    assert "private" not in browser("content")


def test_the_page_follows_a_running_job(kymo, browser):
    script = "echo ready; read line; /bin/sleep 0.1; read line; true"
    job = kymo.start("run", "-q", "-o", "run", "--", "sh", "-c", script)
    try:
        assert job.stdout.readline() == "ready\n"
        wait_until(lambda: kymo("report", "run").returncode == 0)
        browser.open(browser.serve(kymo.program, kymo.folder / "run") + "#table=processes")
        assert "Still running" in browser.text("header")
        assert "sleep" not in [row["name"] for row in browser.table("tables")]
        print(file=job.stdin, flush=True)
        browser.until("[...document.querySelectorAll('#tables td')].some((cell) => cell.textContent === 'sleep')")
        assert "Still running" in browser.text("header")
    finally:
        job.communicate("\n")
    browser.until("!document.querySelector('.live')")
