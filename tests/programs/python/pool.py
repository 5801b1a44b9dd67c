import multiprocessing
import sys


def square(number):
    return number * number


if __name__ == "__main__":
    pool = multiprocessing.get_context(sys.argv[1]).Pool(2)
    print(sum(pool.map(square, range(100))))
    pool.terminate()
