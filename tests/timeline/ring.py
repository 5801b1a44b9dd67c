"""An MPI job that is larger, or has worse clocks, than a test can run. For bench/:

python3 -m timeline.ring BUILD_FOLDER FOLDER NODES RANKS_PER_NODE STEPS SKEW_US
"""

import sys
from pathlib import Path

from . import MS, US, Timeline

STEP_NS = 1200 * US


def ring(nodes, ranks_per_node, steps, skew_us=0, drift_ppm=0, late=1 * MS):
    """In each step every rank sends to the next and receives from the one before, and then all meet in a barrier, to
    which rank 1 comes late, by 1 ms at most. Node n's clock is off by n times the skew and drift."""
    timeline = Timeline(sampling_period=None)
    for number in range(nodes):
        timeline.node(skew=number * skew_us * US, drift_ppm=number * drift_ppm)
    ranks = timeline.ranks(nodes * ranks_per_node, "ring")
    with timeline.repeat(steps, every=STEP_NS):
        for rank in ranks:
            rank.skip(1 * US)
            rank.send(ranks[(rank.rank + 1) % len(ranks)], 1 * US, size=800, tag=1)
        for rank in ranks:
            rank.skip(1 * US)
            rank.recv(ranks[rank.rank - 1], 6 * US, tag=1)
            rank.skip(1 * US + 1 * MS - (0 if rank.rank == 1 else late))
        ranks.barrier(8 * US)
        for rank in ranks:
            rank.skip_to(STEP_NS)
    return timeline


if __name__ == "__main__":
    ring(*map(int, sys.argv[3:])).write(Path(sys.argv[1]), Path(sys.argv[2]))
