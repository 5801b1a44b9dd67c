# The loop asks for a full collection after every batch, with a large heap alive.
# kind: garbage_collection
# names: release_batch
# gain: yes
import gc

from planted import IS_FIXED, burn

gc.disable()
vocabulary = [[i] for i in range(400000)]


def score_batch() -> None:
    for _ in burn(15):
        sum(range(5000))


def release_batch() -> None:
    if not IS_FIXED:
        gc.collect()


for _ in range(50):
    score_batch()
    release_batch()
