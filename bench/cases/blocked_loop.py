# A blocking call stalls every task of an event loop.
# kind: blocked_event_loop
# names: look_up_user
import asyncio
import time

from planted import IS_FIXED


def look_up_user() -> None:
    time.sleep(0.1)


async def handle() -> None:
    for _ in range(5):
        if IS_FIXED:
            await asyncio.sleep(0.1)
        else:
            look_up_user()
        await asyncio.sleep(0.05)


async def serve() -> None:
    await asyncio.gather(*(handle() for _ in range(4)))


asyncio.run(serve())
