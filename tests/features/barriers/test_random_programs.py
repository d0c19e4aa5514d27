"""A quick part of the proof by random programs. `tools/benchmark barriers --programs 10000` runs all of it."""

import pytest

from features.barriers.random_programs import prove
from support.drivers import newer_driver


@pytest.mark.parametrize(("seeds", "queues"), [(range(300), 1), (range(300, 360), 2)], ids=["one_queue", "two_queues"])
def test_validation_objects_to_removing_a_needed_barrier_and_not_to_removing_all_unneeded(
    programs, tmp_path, seeds, queues
):
    faults = ["many-queues"] * (queues > 1)
    plain, validating = (newer_driver().environment(programs, validate=own, faults=faults) for own in (False, True))
    proof = prove(seeds, plain, validating, tmp_path, queues)
    assert (proof.faulty, proof.harmed, proof.missed, proof.unnoticed) == ([], [], [], [])
    assert min(proof.planted, proof.seen_by_validation, proof.verdicts["unneeded"]) > len(seeds) / 2
