"""After attaching, each rank numbers its messages and collectives from another moment. Generated runs."""

import random

import pytest
from mpi import by_call
from timeline import MS, US, Timeline
from timeline.catalog import Word

STEPS, SLOW = 60, 1


def late_id(series, number):
    """As bare/late_id.h has it."""
    return 0xA7 << 56 | series << 22 | number % (1 << 22)


def attached_job(firsts, nodes=1, skew=0, scale=MS, is_lockstep=False, number_of=lambda step: step):
    """Rank 1 is late for a message to rank 0, and then for a barrier. `firsts` are the ranks' first numbers.
    In lockstep, rank 1 leaves each barrier only when rank 2 is in the next."""
    timeline, chance = Timeline(sampling_period=None), random.Random(1)
    for number in range(nodes):
        timeline.node(skew=number * skew).facts["attached"] = 1
    ranks = timeline.ranks(3)
    waits = {"MPI_Recv": 0, "MPI_Barrier": 0}
    for step in map(number_of, range(STEPS)):
        ranks[SLOW].skip(chance.randint(8, 12) * scale)
        sent_ns, message = ranks[SLOW].now, late_id(1, firsts[SLOW] + step)
        with ranks[SLOW].mpi_call("MPI_Send", US, [("sends", "KEY", message)]) as closing:
            closing.append(("completes", "KEY", message))
        waits["MPI_Recv"] += sent_ns - ranks[0].now
        with ranks[0].mpi_call("MPI_Recv", sent_ns - ranks[0].now + 2 * US) as closing:
            closing.append(("message", "KEY", late_id(1, firsts[0] + step)))
        ranks[SLOW].skip(5 * scale)
        last_ns = ranks[SLOW].now
        waits["MPI_Barrier"] += last_ns - ranks[0].now
        for rank, first in zip(ranks, firsts):
            barrier = late_id(2, first + step)
            joins = [
                ("members", "INT", 3),
                ("pattern", "KEY", Word("COLLECTIVE_OF_ALL")),
                ("collective", "KEY", barrier),
            ]
            leaves_ns = last_ns + (9 if is_lockstep and rank.rank == SLOW else 3) * US
            with rank.mpi_call("MPI_Barrier", leaves_ns - rank.now, joins) as closing:
                closing.append(("completes", "KEY", barrier))
            rank.skip(US)
    return timeline, waits


@pytest.mark.parametrize("is_lockstep", [False, True])
@pytest.mark.parametrize("firsts", [(0, 0, 0), (7, 0, 3), (0, 1, 900), (5, (1 << 22) - 20, 1 << 21)])
def test_waits_on_one_node_are_exact(generate, firsts, is_lockstep):
    timeline, waits = attached_job(firsts, scale=10 * US, is_lockstep=is_lockstep)
    run = generate(timeline)
    rows = by_call(run)
    assert {name: rows[0, name]["wait_ns"] for name in waits} == waits
    assert rows[SLOW, "MPI_Barrier"]["wait_ns"] == 0
    assert [row["late_rank"] for row in run.view("ranks")] == [SLOW, None, SLOW]


@pytest.mark.parametrize("skew", [0, 700 * US, -700 * US])
def test_nodes_whose_clocks_are_apart(generate, skew):
    """The waits are those of the same job when it is recorded from its start."""
    attached, whole = (attached_job(firsts, nodes=3, skew=skew)[0] for firsts in [(7, 0, 3), (0, 0, 0)])
    for node in whole.nodes:
        del node.facts["attached"]
    waits, expected = (
        {key: row["wait_ns"] for key, row in by_call(generate(job)).items()} for job in (attached, whole)
    )
    assert waits == expected
    assert waits[0, "MPI_Recv"] > 500 * MS


def test_copies_of_a_communicator_that_share_a_hash_give_no_waits(generate):
    timeline, _ = attached_job((0, 0, 0), number_of=lambda step: step // 2)
    rows = by_call(generate(timeline))
    assert rows[0, "MPI_Recv"]["wait_ns"] is rows[0, "MPI_Barrier"]["wait_ns"] is None


def test_steps_shorter_than_the_clocks_error_give_no_waits(generate):
    timeline, _ = attached_job((7, 0, 3), nodes=3, skew=300 * US, scale=10 * US)
    rows = by_call(generate(timeline))
    assert rows[0, "MPI_Recv"]["wait_ns"] is rows[0, "MPI_Barrier"]["wait_ns"] is None
