"""A job of any length and size, whose figures are known. For bench/ and the slow tier:

python3 -m timeline.solver BUILD_FOLDER FOLDER NODES RANKS_PER_NODE SECONDS STEP_MS [summary-only]
"""

import sys
from pathlib import Path

from . import MS, US, S, Timeline


def solver(nodes, ranks_per_node, seconds, step_ms):
    """In each step a rank spends 50% in a traced solve() and 20% in pack(), or rank 1 40%. It then
    passes a message on in a ring, and all meet in a barrier. A step has ten samples."""
    step = step_ms * MS
    timeline = Timeline(sampling_period=step // 10)
    for _ in range(nodes):
        timeline.node()
    ranks = timeline.ranks(nodes * ranks_per_node, "solver")
    with timeline.repeat(seconds * S // step, every=step):
        for rank in ranks:
            with rank.call("solve"):
                rank.work(step // 2)
            rank.send(ranks[(rank.rank + 1) % len(ranks)], 1 * US, size=800, tag=1)
        for rank in ranks:
            rank.recv(ranks[rank.rank - 1], 6 * US, tag=1)
            rank.work(step * (4 if rank.rank == 1 else 2) // 10, "pack")
        ranks.barrier(8 * US)
        for rank in ranks:
            rank.skip_to(step)
    return timeline


if __name__ == "__main__":
    job = solver(*map(int, sys.argv[3:7]))
    job.write(Path(sys.argv[1]), Path(sys.argv[2]), summary_only="summary-only" in sys.argv[7:])
