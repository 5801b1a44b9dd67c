"""What a Python thread can do, besides the verbs of threads.py."""

from contextlib import contextmanager

from .catalog import Frame

IMPORTING = Frame("_find_and_load", "importlib._bootstrap", "<frozen importlib._bootstrap>", 1, kind="PYTHON")


def own(name, line=1):
    """A place in the user's script."""
    return Frame(name, "__main__", "/home/user/script.py", line, kind="PYTHON", source="python")


def installed(name, module):
    file = f"/usr/lib/python3/dist-packages/{module.replace('.', '/')}.py"
    return Frame(name, module, file, 1, kind="PYTHON", source="python")


def importing(thread, module):
    return thread.inside(IMPORTING, installed("<module>", module))


def python_event(thread, kind, start, stack=0, **fields):
    fields = {f"python.{name}": value for name, value in fields.items()}
    thread.event("PYTHON", thread.now, id=stack, detail=kind, value=thread.now - start, **fields)


def collect(thread, ns, *frames, generation=0, freed=0):
    start = thread.now
    thread.work(ns, *frames, Frame("garbage collection", ""))
    python_event(thread, 0, start, thread.stack(*frames), generation=generation, freed=freed)


@contextmanager
def step(thread, coroutine, task):
    """A callback of an event loop. `task` is a number, and 0 for none."""
    start = thread.now
    yield
    python_event(thread, 1, start, name=coroutine, task=task)
