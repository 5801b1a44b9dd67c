import threading

import gevent


def handled():
    pass


def nap():
    gevent.sleep(0.001)


def client():
    for _ in range(3):
        nap()
        handled()


def serve():
    gevent.joinall([gevent.spawn(client) for _ in range(10)])


def main():
    thread = threading.Thread(target=serve)
    thread.start()
    serve()
    thread.join()


main()
