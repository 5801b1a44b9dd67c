"""Times the timeline of kymo view in Chromium, on runs that are larger than a test can afford. For bench/:

python3 -m timeline.viewing BUILD_FOLDER FOLDER ROUNDS

Runs that are already in the folder are used again.
"""

import contextlib
import random
import re
import statistics
import sys
import threading
import time
from pathlib import Path

from browser import Browser

from . import MS, US, Timeline
from .ring import ring

SECOND, WEEK = 1000 * MS, 7 * 86400 * 1000 * MS
EVENTS, THREADS, PHASES, LEAVES = 10**9, 4, 28, 50
SETTLED = "document.querySelector('.timeline[aria-busy=false]')"

# In the page: the time from a change of the view until the lanes' first answer is drawn, and until all is refined.
MOVE = """new Promise((resolve) => {
    const start = performance.now(), timeline = document.querySelector('.timeline');
    let shown;
    const check = () => {
        const now = performance.now() - start;
        if (timeline.dataset.shown !== before) shown ??= now;
        if (shown && timeline.ariaBusy === 'false') resolve([shown, now]);
    };
    const before = timeline.dataset.shown;
    new MutationObserver(check).observe(timeline, {attributes: true});
    location.hash = 'view=%.9f,%.9f';
})"""


def week():
    """Each thread calls short functions, and then waits. How long it waits changes four times a day."""
    timeline, chance = Timeline(sampling_period=SECOND), random.Random(1)
    process = timeline.process()
    threads = [process.main, *(process.thread("worker") for _ in range(THREADS - 1))]
    count = EVENTS // (THREADS * PHASES * (2 * LEAVES + 4)) + 1
    period = WEEK // (PHASES * count)
    for thread in threads:
        with thread.call("main"):
            for phase in range(PHASES):
                with timeline.repeat(count, every=period):
                    start = thread.now
                    with thread.call(f"phase_{phase % 4}"):
                        busy = chance.randint(period // 4, period - 10 * MS)
                        for leaf in range(LEAVES):
                            with thread.call(f"leaf_{leaf % 7}"):
                                thread.skip(chance.randint(200, 2 * US) if leaf % 2 else 2 * busy // LEAVES)
                        thread.event("SAMPLE", thread.now, id=thread.stack(), value=thread.now - start)
                    thread.wait_as("sleep", start + period - thread.now)
    return timeline


def children_of(root):
    return [int(pid) for path in Path(f"/proc/{root}/task").glob("*/children") for pid in path.read_text().split()]


def watch_server(server, readings, stop):
    """Adds the memory of the server and its workers, in MB. Pages that they share count once."""
    while not stop.wait(0.25):
        with contextlib.suppress(OSError, TypeError):  # a worker has just ended
            texts = [Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in (server, *children_of(server))]
            readings.append(sum(int(re.search(r"Pss: +(\d+)", text)[1]) for text in texts) / 1000)


def memory_mb(root, is_wanted):
    """Of the descendants whose command lines are wanted: the sum of their peaks."""
    peak = next(
        (line.split()[1] for line in Path(f"/proc/{root}/status").read_text().splitlines() if "VmHWM" in line), 0
    )
    own = int(peak) / 1000 if is_wanted(Path(f"/proc/{root}/cmdline").read_text()) else 0
    return own + sum(memory_mb(child, is_wanted) for child in children_of(root))


def measure(title, kymo, folder, length_ns, rounds):
    browser, chance = Browser(), random.Random(2)
    browser("open", 1600, 900, "light")
    start = time.perf_counter()
    address = browser.serve(kymo, folder)
    (server,) = (pid for pid in children_of(browser.process.pid) if Path(f"/proc/{pid}/exe").resolve() == kymo)
    readings, stop = [], threading.Event()
    threading.Thread(target=watch_server, args=(server, readings, stop), daemon=True).start()
    browser("goto", address + "#tab=timeline")
    browser.until("document.querySelector('.timeline[data-shown]')")
    print(f"\n{title}\n  from the command to the first lanes: {time.perf_counter() - start:.2f} s")
    browser.until(SETTLED)
    print(f"  until all of the first view is there: {time.perf_counter() - start:.2f} s")
    print("  a jump to a view of            shown (ms; median, most)   refined (ms; median, most)")
    view_ns = length_ns // 2
    while view_ns >= US // 2:
        starts = [chance.randint(0, length_ns - view_ns) for _ in range(rounds)]
        times = [browser("evaluate", MOVE % (ns / SECOND, (ns + view_ns) / SECOND)) for ns in starts]
        figures = (f"{statistics.median(some):14.0f}{max(some):8.0f}" for some in zip(*times, strict=True))
        print(f"  {view_ns / SECOND:20.7f} s", *figures, flush=True)
        view_ns //= 10
    browser.until("document.querySelector('.bar:not(.busy)')")
    browser.until("!document.querySelector('.timeline .status').textContent.includes('…')")
    stop.set()
    page = memory_mb(browser.process.pid, lambda line: "--type=renderer" in line and "top-chrome" not in line)
    print(f"  peak memory: server and workers {max(readings):.0f} MB, page {page:.0f} MB")
    browser.close()


def main(build_folder, folder, rounds):
    folder.mkdir(exist_ok=True)
    kymo = build_folder / "bin/kymo"
    if not (folder / "week").exists():
        week().write(build_folder, folder / "week", marks=range(0, WEEK, 20 * SECOND))
    measure("The timeline of a billion events in a week", kymo, folder / "week", WEEK * 99 // 100, rounds)
    if not (folder / "ranks").exists():
        ring(nodes=32, ranks_per_node=128, steps=300).write(build_folder, folder / "ranks")
    measure("The timeline of 4,096 ranks with 7 million events", kymo, folder / "ranks", 360 * MS, rounds)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve(), int(sys.argv[3]))
