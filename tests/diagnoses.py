"""What the tests of findings on generated runs share."""

from timeline import MS

DESCRIPTIONS = {"hot_function", "hot_loop", "sleeping", "startup"}


def found(run, *options):
    """Each finding's kind, function and cost in ms."""
    rows = run.view("findings", *options)
    return [(row["kind"], row["function"], round(row["cost_ns"] / MS, 1)) for row in rows]


def alarms(run):
    """The findings that say more than where the time goes."""
    return [row for row in found(run) if row[0] not in DESCRIPTIONS]


def first(run):
    return run.view("findings")[0]


def meet(threads, kind="barrier"):
    last = max(threads, key=lambda thread: thread.now)
    for thread in threads:
        thread.wait(kind, until=last, on="barrier")


def preempted(thread, ns, function):
    """Work of `ns`, which takes twice as long since another program has the core for every other ms."""
    for _ in range(ns // MS):
        thread.skip(1 * MS)
        thread.work(1 * MS, function)
