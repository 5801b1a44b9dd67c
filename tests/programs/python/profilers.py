"""Runs other profilers and a debugger's hook, and prints all that they see."""

import contextlib
import cProfile
import ctypes
import pstats
import sys
import threading

events = []


def leaf():
    return len("")


def during():
    return sorted([1, 2], key=lambda _: leaf())


def after():
    leaf()


def listen(frame, event, argument):
    if frame.f_code.co_filename == __file__:
        events.append((event, frame.f_code.co_name, argument.__name__ if event.startswith("c_") else None))
    return listen


def fail(frame, event, argument):
    if event == "call":
        raise ValueError


@contextlib.contextmanager
def profiled():
    sys.setprofile(listen)
    yield
    sys.setprofile(None)


def by_setprofile():
    with profiled():
        events.append(sys.getprofile() is listen)
        during()


def by_cprofile():
    profile = cProfile.Profile()
    profile.runcall(during)
    events.extend(sorted((key[2], figures[0]) for key, figures in pstats.Stats(profile).stats.items()))


def on_thread():
    during()
    sys.setprofile(None)
    after()


def by_threading():
    threading.setprofile(listen)
    thread = threading.Thread(target=on_thread)
    thread.start()
    thread.join()
    threading.setprofile(None)


def with_debugger():
    sys.settrace(listen)
    by_setprofile()
    events.append(sys.gettrace() is listen)
    sys.settrace(None)


def refused():
    pass


def by_failing():
    with contextlib.suppress(ValueError):
        sys.setprofile(fail)
        refused()


def by_callbacks():
    """Each call from a thread of C's has a new thread state."""
    ctypes.CDLL(sys.argv[1]).call_twice_on_a_thread(ctypes.CFUNCTYPE(None)(during))


def sleeper(started, lock):
    started.set()
    lock.acquire()
    after()


@contextlib.contextmanager
def native_profile(library):
    library.start()
    yield
    library.stop()


def by_native():
    library, started, lock = ctypes.PyDLL(sys.argv[1]), threading.Event(), threading.Lock()
    lock.acquire()
    thread = threading.Thread(target=sleeper, args=(started, lock))
    thread.start()
    started.wait()
    with native_profile(library):
        during()
    lock.release()
    thread.join()
    events.append((library.calls_seen() > 0, library.faults_seen()))


def native_with_debugger():
    sys.settrace(listen)
    with native_profile(ctypes.PyDLL(sys.argv[1])):
        events.append(sys.gettrace() is listen)
        during()
    sys.settrace(None)


def main():
    for way in sys.argv[2:]:
        globals()[way]()
        after()
        print(way, sys.getprofile(), sys.gettrace(), events)
        events.clear()


main()
