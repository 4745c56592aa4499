"""Random trees and random damage: each step gives back exactly the tree that it promises.

CORRAL_UNDO_SEEDS=FIRST:END tries other seeds.
"""

import os
from random import Random

import pytest
from trees import Gardener, fingerprint
from txn import Txn, settle

SEEDS = range(*map(int, os.environ.get("CORRAL_UNDO_SEEDS", "0:6").split(":")))


@pytest.mark.parametrize("seed", SEEDS)
def test_rollback_gives_back_the_identical_tree(host, seed):
    txn, random = Txn(host), Random(seed)
    gardener = Gardener(host.workspace, random)

    # The later rounds start from a stat cache, and from what Corral itself has built.
    for _ in range(3):
        gardener.grow(random.choice([0, 30, 150]))
        before = fingerprint(host.workspace)
        if random.random() < 0.7:
            settle()
        id = txn.begin()
        assert fingerprint(host.workspace) == before

        gardener.damage(random.choice([1, 10, 60]))
        after = fingerprint(host.workspace)
        if random.random() < 0.7:
            txn("rollback", id)
        else:
            txn("accept", id)
            assert fingerprint(host.workspace) == after
            txn("restore", id)
        assert fingerprint(host.workspace) == before

        txn("undo-restore", id)
        assert fingerprint(host.workspace) == after
        if random.random() < 0.5:
            txn("restore", id)
            assert fingerprint(host.workspace) == before
