"""Counting probes on a part of the grid at a time."""

import json
import sys

import numpy as np
import pytest

from vkpulse.features.explain.slices import Slices
from vkpulse.gpu.description import Dispatch

# Each workgroup's rounds depend on the one before it, on its place and on the size of the grid.
CHAINED = """#version 450
layout(local_size_x = 8) in;
layout(binding = 0) buffer Data { uint data[]; };
void main() {
    uint rounds = atomicAdd(data[0], 1) / 8 % 3 + gl_WorkGroupID.y + gl_NumWorkGroups.x;
    for (uint k = 0; k < rounds; k++) data[1 + gl_LocalInvocationID.x] = k;
}
"""
IN_SLICES_OF_FOUR = """
import json, sys
from vkpulse.features.explain import investigation, session, slices, worker
investigation._MANY_BLOCKS = investigation._MANY_BLOCKS_ON_CPU = int(sys.argv[1])
slices._SUBMIT_NS_ON_CPU, slices._RESIDENT_WORKGROUPS = 0, 4
session.Explainer._call = lambda self, function, work: getattr(worker, function)(work, None, False)
found = session.explain("chained.comp", groups="5,3", buffers={"0": "64:zeros"})
print(json.dumps({each.op: each.bytes for each in found.accesses}))
"""


@pytest.mark.parametrize("many_blocks", ["0", "100"], ids=["with coverage", "without"])
def test_counts_are_those_of_the_whole_grid(shell, many_blocks):
    (shell.folder / "chained.comp").write_text(CHAINED)
    result = shell.run(sys.executable, "-c", IN_SLICES_OF_FOUR, many_blocks)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout) == {"atomic": 15 * 8 * 4, "store": (15 + 15 + 15 * 5) * 8 * 4}


def test_no_submit_takes_long_where_probes_slow_a_kernel_sixtyfold():
    workgroups, lengths = 1 << 20, []
    dispatch = Dispatch(name="k", code=b"", entry_point="main", groups=(workgroups, 1, 1), workgroup_size=(128, 1, 1))

    def resume(content):
        first, length = content.view("<u4")[-2:].tolist()
        assert first == sum(lengths)
        lengths.append(length)
        return 60 * 100e6 * length / workgroups, content

    assert not Slices(dispatch, 1e6, on_cpu=False).are_needed
    total, _ = Slices(dispatch, 100e6, on_cpu=False).run(resume, 16)
    assert (sum(lengths), round(total / 1e9, 6)) == (workgroups, 6)
    assert 6 * np.max(lengths) / workgroups <= 0.2
