"""Serves commands from its input, for kymo to attach to. `work` makes known calls on each kind of thread."""

import ctypes
import queue
import sys
import threading

ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1))  # PR_SET_PTRACER_ANY, for systems with Yama


def on_main(number=0):
    pass


def on_old_thread():
    pass


def on_new_thread():
    pass


def old_loop(orders, done):
    while orders.get():
        for _ in range(20):
            on_old_thread()
        done.put(True)


def new_loop():
    for _ in range(30):
        on_new_thread()


def sleeper(lock):
    lock.acquire()


def work(orders, done):
    for number in range(10):
        on_main(number)
    orders.put(True)
    done.get()
    thread = threading.Thread(target=new_loop)
    thread.start()
    thread.join()
    return "done"


def hooks():
    """Whether anything listens to this thread's calls."""
    if sys.version_info >= (3, 12):
        return any(map(sys.monitoring.get_tool, range(6)))
    ctypes.pythonapi.PyThreadState_Get.restype = ctypes.POINTER(ctypes.c_size_t)
    return bool(ctypes.pythonapi.PyThreadState_Get()[8 if sys.version_info >= (3, 11) else 7])


def first_command():
    print("ready", flush=True)
    return sys.stdin.readline()


def main():
    orders, done, lock = queue.SimpleQueue(), queue.SimpleQueue(), threading.Lock()
    lock.acquire()
    threading.Thread(target=old_loop, args=(orders, done)).start()
    threading.Thread(target=sleeper, args=(lock,)).start()
    work(orders, done)
    command = first_command()
    while command:
        print(work(orders, done) if command == "work\n" else hooks(), flush=True)
        command = sys.stdin.readline()
    orders.put(False)
    lock.release()


main()
