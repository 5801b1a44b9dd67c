"""Tables, the flame graph and the diff, as a user meets them in Chromium."""

import pytest
from test_page_selection import file_of, frames
from timeline import MS, Frame, Timeline, line

SMALL = (800, 600)
LONG_NAME = "solver::Grid<" + "std::vector<double, std::allocator<double>>, " * 6 + "int>::relax"

# The least contrast of a frame's label, as WCAG defines it. A canvas turns any colour into sRGB.
LEAST_CONTRAST = """(() => {
    const canvas = document.createElement('canvas').getContext('2d', {willReadFrequently: true});
    const luminance = (colour) => {
        canvas.fillStyle = colour;
        canvas.fillRect(0, 0, 1, 1);
        const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) => byte / 255)
            .map((value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4));
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    return Math.min(...[...document.querySelectorAll('.frame')].map((frame) => {
        const {color, backgroundColor, opacity} = getComputedStyle(frame);
        const ratio = luminance(color) / luminance(backgroundColor);
        return Math.max(ratio, 1 / ratio) * opacity;
    }));
})()"""


@pytest.fixture
def ranks(generate):
    timeline = Timeline()
    ranks = timeline.ranks(14)
    for rank in ranks:
        rank.work((3 + rank.rank) * MS, line(LONG_NAME, "/home/user" + "/deep" * 40 + "/grid.hpp", 7))
        rank.write("/scratch" + "/long" * 40 + "/out.bin", 2 * MS, 4096)
    ranks.barrier(1 * MS)
    return file_of(generate(timeline))


def test_a_small_window_shows_times_and_keeps_names(browser, ranks):
    browser.open(ranks, SMALL)
    for name in browser.each("#tables [aria-label=View] button"):
        browser.each(f"#tables button[value={name}]", "e.click()")
        ends = browser.each("#tables th:has([data-column$=_ns])", "e.getBoundingClientRect().right")
        assert all(end <= SMALL[0] for end in ends[:2]), name
        assert browser("evaluate", "document.documentElement.scrollWidth") <= SMALL[0]
    browser.do("goto", ranks + "#table=functions&columns=all")
    browser.until("document.querySelector('#tables [data-column=kind]')")
    assert browser.each("#tables .scroller", "(e.scrollLeft = 10000, e.scrollLeft)")[0] > 100
    assert all(0 < left < 30 for left in browser.each("#tables tr > :first-child", "e.getBoundingClientRect().left"))


def test_filters(browser, ranks):
    browser.open(ranks + "#table=ranks")

    def found(text, column="rank"):
        browser.do("fill", "#tables input", text)
        return sorted(row[column] for row in browser.table("tables"))

    assert found("rank=3") == found("rank 3") == ["3"]
    assert found("13") == ["13"]
    assert found("99") == []
    assert "No row matches “99”" in browser.text("#tables")
    browser.do("click", "#tables button[value=threads]")
    tid = browser.table("tables")[5]["tid"]
    assert found(tid, "tid") == [tid]
    browser.do("click", "#tables button[value=functions]")
    assert found("grid.hpp", "name") == []
    browser.do("click", "#tables >> text=All columns")
    assert found("grid.hpp", "name") == [LONG_NAME]


def test_search_in_a_large_bottom_up_graph(browser, generate):
    timeline = Timeline(sampling_period=10 * MS)
    main = timeline.process().main
    for leaf in range(300):
        main.work((1 + leaf % 7) * MS, *(f"level{depth}_{leaf % (depth + 1)}" for depth in range(35)), f"leaf{leaf}")
    main.work(9 * MS, "outer", "needle")
    main.work(5 * MS, "needle_case", "thimble")
    browser.open(file_of(generate(timeline)) + "#direction=up&tab=flame")
    browser("evaluate", "window.first = document.querySelector('.frame')")
    browser("keys", "/")
    for letter in "needle":
        browser("keys", letter)
    assert browser("evaluate", "window.first.isConnected"), "the graph was drawn again"
    assert browser.text(".found").startswith("14.0 ms")

    def widest():
        return browser.each(".frame:not(.above)")[0]

    browser("keys", "Enter")
    assert (widest(), frames(browser)) == ("needle", {"all", "needle", "outer"})
    browser("keys", "Enter")
    assert widest() == "needle_case"
    browser("keys", "Escape")
    assert widest() == "thimble"
    browser("keys", "Escape")
    assert widest() == "all"
    browser("fill", "#flame input", "haystack")
    assert browser.text(".found") == "No frame matches"


def recording(generate, **times_ms):
    timeline = Timeline(sampling_period=4 * MS)
    main = timeline.process().main
    for name, ms in times_ms.items():
        main.work(ms * MS, "main", name)
    return generate(timeline)


@pytest.fixture
def difference(kymo, generate):
    old = recording(generate, grows=400, shrinks=800, jitters=100, steady=2000)
    new = recording(generate, grows=1600, shrinks=200, jitters=124, steady=2040)
    assert kymo("diff", old.folder.name, new.folder.name, "-o", "diff.html").returncode == 0
    return f"file://{kymo.folder}/diff.html"


def test_the_diff_names_its_runs_and_leaves_noise_plain(browser, difference):
    browser.open(difference)
    assert browser.each(".side h3") == ["run-1", "run-2"]
    colours = dict(browser.each(".frame", "[e.textContent, e.style.background]"))
    assert "worse" in colours["grows"] and "better" in colours["shrinks"]
    assert colours["jitters"] == colours["steady"] == "var(--frame-plain)"
    rows = browser.each("#changes tbody tr", "[e.cells[0].textContent, Boolean(e.querySelector('.worse, .better'))]")
    assert {name for name, is_coloured in rows if is_coloured} == {"wall time", "CPU time", "grows", "shrinks"}


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_labels_can_be_read(browser, generate, difference, theme):
    timeline = Timeline()
    main = timeline.process().main
    for number in range(72):
        main.work(1 * MS, "main", "step", f"own{number}", Frame(f"lent{number}", "/usr/lib/libother.so"))
    browser.open(file_of(generate(timeline)) + "#search=own1", theme=theme)
    browser.do("click", ".frame:text-is('step')")
    assert browser("evaluate", LEAST_CONTRAST) >= 4.5
    browser.do("goto", difference)
    assert browser("evaluate", LEAST_CONTRAST) >= 4.5


def test_perfetto_offline_offers_the_file(kymo, browser, generate):
    run = recording(generate, work=40)
    browser.open(browser.serve(kymo.program, run.folder))
    browser("click", "text=Open in Perfetto")
    browser("download", "text=save the trace", kymo.folder / "saved")
    assert "ui.perfetto.dev does not answer" in browser.text("header")
    assert (kymo.folder / "saved").read_bytes() == run.export(kymo.folder / "trace").read_bytes()
