import asyncio

import kymo


def leaf(number, text="x"):
    return len(text) + number


@kymo.noprofile
def hidden():
    leaf(0)


@kymo.profile
def chosen():
    leaf(1)
    hidden()


@kymo.region("steps")
def steps():
    yield 1
    yield 2


@kymo.region("nap")
async def nap():
    await asyncio.sleep(0)


leaf(2)
chosen()
with kymo.region("epoch", number=3):
    for loss in steps():
        kymo.counter("loss", loss)
        kymo.progress("batch")
asyncio.run(nap())
kymo.latency_begin("request")
kymo.latency_end("request")
print(kymo.present())
