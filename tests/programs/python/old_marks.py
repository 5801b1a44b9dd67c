import sys


def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)


@noprofile  # noqa: F821
def quiet():
    return fib(3)


@profile  # noqa: F821
def run(n):
    return fib(n) + quiet()


fib(2)
run(3)
sys.exit(int(sys.argv[1]))
