"""Greenlets that interleave. With an argument, it waits for a line of input halfway."""

import ctypes
import sys

import greenlet

ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1))  # PR_SET_PTRACER_ANY, for systems with Yama
switches = []


def leaf():
    pass


def step(other):
    other.switch()
    leaf()


def secret(other):
    other.switch()
    leaf()


def pause():
    if sys.argv[1:]:
        print("ready", flush=True)
        sys.stdin.readline()


def after():
    pass


def ping():
    for turn in range(5):
        step(second)
        if turn == 1:
            pause()
    after()


def pong_start():
    first.switch()
    first.switch()


def pong():
    pong_start()
    secret(first)
    while True:
        step(first)


def failing():
    raise KeyError


def note(event, greenlets):
    switches.append(event)


def refuse(event, greenlets):
    raise ValueError


def main():
    print(greenlet.gettrace(), greenlet.settrace(note), greenlet.gettrace() is note, file=sys.stderr)
    first.switch()
    second.throw()
    print(greenlet.settrace(refuse) is note, switches, file=sys.stderr)
    for error in (ValueError, KeyError):
        try:
            greenlet.greenlet(failing).switch()
        except error:
            print(greenlet.gettrace(), file=sys.stderr)
    after()


first, second = greenlet.greenlet(ping), greenlet.greenlet(pong)
main()
