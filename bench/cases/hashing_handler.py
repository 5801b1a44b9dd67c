# A handler computes on the event loop, while the other tasks are due.
# kind: blocked_event_loop
# names: hash_password
import asyncio
import hashlib

from planted import IS_FIXED, burn


def hash_password() -> None:
    for _ in burn(120):
        hashlib.pbkdf2_hmac("sha256", b"word", b"salt", 5000)


async def log_in() -> None:
    for _ in range(8):
        if IS_FIXED:
            await asyncio.to_thread(hash_password)
        else:
            hash_password()
        await asyncio.sleep(0.02)


async def send_heartbeats() -> None:
    for _ in range(100):
        await asyncio.sleep(0.01)


async def serve() -> None:
    await asyncio.gather(log_in(), send_heartbeats())


asyncio.run(serve())
