# The cyclic garbage collector takes most of the run.
# kind: garbage_collection
# names: load_index
# gain: yes
# allow: growing_memory
import gc
import os

from planted import IS_FIXED


def load_index() -> "list[dict[str, object]]":
    return [{"id": i, "tags": [i], "seen": {"by": []}} for i in range(1200000)]


if IS_FIXED:
    gc.disable()
index = load_index()
os._exit(0)
