"""The timeline in Chromium, on generated runs."""

from urllib.parse import parse_qsl

import pytest
from timeline import MS, US, Timeline, line

HOSTILE = "<img src=x onerror=alert(1)>"


class Page:
    def __init__(self, browser, address, **options):
        self.browser = browser
        browser.open(f"{address}#tab=timeline", **options)
        browser.until("document.querySelector('.timeline[data-shown]')")
        self.settle()

    def settle(self):
        self.browser.until("document.querySelector('.timeline[aria-busy=false]')")
        self.browser.until("!document.querySelector('.timeline .status').textContent.includes('…')")

    def state(self, key):
        """Waits until the address has it."""
        self.browser.until(f"location.hash.includes('{key}=')")
        return dict(parse_qsl(self.browser("evaluate", "location.hash.slice(1)")))[key]

    def point(self, label, share, index=0, down=9):
        """On the row of that name, at a share of the view."""
        script = f"""(() => {{
            const names = [...document.querySelectorAll('.timeline .name')];
            const row = names.filter((e) => e.textContent === '{label}')[{index}];
            const plot = document.querySelector('.timeline .plot').getBoundingClientRect();
            return [plot.left + {share} * plot.width, row.parentElement.getBoundingClientRect().top + {down}];
        }})()"""
        return self.browser("evaluate", script)

    def input(self, *words):
        self.browser("input", *words)
        self.settle()

    def drag(self, start, end):
        for action in (["move", *start], ["down"], ["move", *end], ["up"]):
            self.input("mouse", *action)

    def length(self):
        return self.browser.text(".timeline .status").split(" · ")[0]

    def is_painted(self, point):
        script = f"""(() => {{
            const canvas = document.querySelector('.timeline .plot canvas'), box = canvas.getBoundingClientRect();
            return canvas.getContext('2d').getImageData({point[0]} - box.left, {point[1]} - box.top, 1, 1).data[3] > 0;
        }})()"""
        return self.browser("evaluate", script)


@pytest.fixture
def pair(generate, tmp_path):
    source = tmp_path / "halo.c"
    source.write_text("void exchange(void) {\n    receive_halo();\n}\n")
    timeline = Timeline()
    first, second = timeline.ranks(2)
    first.work(24 * MS, HOSTILE)
    second.work(90 * MS, "solve")
    second.send(first, 10 * MS)
    with first.inside(line("exchange", str(source), 2)):
        first.recv(second, 10 * MS)
    first.process.counter("level", {0: 1, 80 * MS: 10})
    return generate(timeline)


def test_a_click_gives_arguments_stack_and_source(kymo, browser, pair):
    page = Page(browser, browser.serve(kymo.program, pair.folder))
    assert browser.each(".timeline .share", "e.title")[0] == "in MPI 76.0%, running 24.0%"
    assert "in MPI" in browser.text(".timeline .legend")
    page.input("mouse", "move", *page.point("sampled stacks", 0.1))
    assert HOSTILE in browser.text(".timeline .tip")
    page.input("mouse", "click", *page.point("calls", 0.5))
    for _ in range(2):
        browser.until("document.querySelector('.timeline .line.here')")
        assert "receive_halo();" in browser.text(".timeline .line.here")
        facts = dict(zip(browser.each(".chosen dt"), browser.each(".chosen dd"), strict=True))
        assert (facts["length"], facts["sent by"], facts["received_bytes"]) == ("76.0 ms", "rank 1", "8")
        page.state("at")
        browser.do("reload")
    browser.until("document.querySelector('.timeline .line.here')")
    browser("focus", ".timeline")
    page.input("keyboard", "press", "m")
    assert (page.state("from"), page.state("to")) == ("0.024", "0.1")
    for key, title in (("[", "MPI_Send"), ("]", "MPI_Recv")):
        browser("keys", key)
        browser.until(f"document.querySelector('.chosen strong').textContent === '{title}'")
        browser.until("document.querySelector('.chosen dd .link')")


def test_keys_wheel_and_drag(kymo, browser, pair):
    page = Page(browser, browser.serve(kymo.program, pair.folder), size=(800, 600), theme="dark")
    assert not browser("evaluate", "document.documentElement.scrollWidth > innerWidth")
    page.input("mouse", "move", *page.point("rank 0", 0.5))
    # In one go, since a key that is held goes on zooming.
    send = "document.dispatchEvent(new KeyboardEvent(type, {key: 'w', code: 'KeyW'}))"
    browser("evaluate", f"for (const type of ['keydown', 'keyup']) {send}")
    page.settle()
    assert page.length() == "66.7 ms of 100 ms"
    page.input("keyboard", "press", "0")
    assert page.length() == "100 ms"
    # A pinch comes as the wheel with Ctrl.
    browser("input", "keyboard", "down", "Control")
    browser("input", "mouse", "wheel", 0, -30)
    browser("input", "keyboard", "up", "Control")
    browser.until("document.querySelector('.timeline .status').textContent.startsWith('69.8 ms')")
    browser("input", "mouse", "wheel", 2000, 0)
    browser.until("/view=[0-9.]+,0.1(&|$)/.test(location.hash)")
    page.input("keyboard", "press", "0")

    page.drag(page.point("rank 0", 0.3), page.point("calls", 0.6))
    assert [float(page.state(key)) for key in ("from", "to")] == pytest.approx([0.03, 0.06], abs=0.001)
    assert page.state("rank") == "0"
    assert page.length() == "100 ms"
    page.input("keyboard", "press", "f")
    assert float(page.length().split()[0]) == pytest.approx(39, abs=1)
    page.input("keyboard", "press", "Escape")
    assert "from=" not in browser("evaluate", "location.hash")


def test_the_file_has_a_coarse_timeline_whose_counters_step(browser, pair):
    file = pair.folder / "page.html"
    assert pair.kymo("export", pair.folder, "--format", "html", "-o", file).returncode == 0
    page = Page(browser, f"file://{file}")
    assert browser.each(".timeline .share", "e.title")[0] == "in MPI 76.0%, running 24.0%"
    # A ramp would be high up shortly before the step.
    assert [page.is_painted(page.point("level", share, down=18)) for share in (0.77, 0.83)] == [False, True]
    page.input("mouse", "click", *page.point("calls", 0.5))
    assert "MPI_Recv" in browser.text(".timeline .title")
    assert "need kymo view" in browser.text(".timeline .facts")


def test_the_heat_map_opens_into_lanes(kymo, browser, generate):
    timeline = Timeline(sampling_period=None)
    ranks = timeline.ranks(24)
    with timeline.repeat(50, every=1 * MS):
        for rank in ranks:
            rank.skip(900 * US if rank.rank == 17 else 200 * US)
        ranks.barrier(100 * US)
    page = Page(browser, browser.serve(kymo.program, generate(timeline).folder))
    assert browser.each(".timeline .of-odd .name") == ["rank 17"]
    assert browser.each(".timeline .of-states .name") == ["rank 0", "rank 17"]
    row_of_rank = lambda rank, share: page.point("all, in order", share, down=8 + 8 * rank)  # noqa: E731
    page.input("mouse", "click", *row_of_rank(5, 0.5))
    assert browser.each(".timeline .of-states .name") == ["rank 0", "rank 5", "rank 17"]
    page.drag(row_of_rank(8, 0.2), row_of_rank(10, 0.4))
    assert page.state("rank") == "8-10"


def test_a_finding_leads_to_its_lane_where_rare_frames_are_folded(kymo, browser, generate):
    timeline = Timeline(sampling_period=10 * MS)
    ranks = timeline.ranks(8)
    for rank in ranks:
        with rank.inside(*(f"import_{depth}" for depth in range(20))):
            rank.work(10 * MS)
        rank.work(800 * MS if rank.rank == 7 else 100 * MS, "solve")
    ranks.barrier(0)
    run = generate(timeline)
    page = Page(browser, browser.serve(kymo.program, run.folder), size=(800, 400))
    browser.do("click", "#findings li:first-child .ways >> text=Timeline")
    page.settle()
    assert browser.each(".label.revealed .name", "[e.textContent, e.ariaExpanded]") == [["rank 7", "true"]]
    page.input("keyboard", "press", "0")
    folded = "rare frames (15)"
    browser("click", f".timeline >> text={folded}")
    page.settle()
    assert browser.each(".label.of-samples", "e.offsetHeight") == [20 * 16 + 3]
