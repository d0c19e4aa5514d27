"""What a vertex and a fragment cost, in the units of `spirv.weights`. It only has to rank pipelines."""

from vkpulse.spirv.cost import invocation_cost
from vkpulse.trace.tables import Kernel

PIXEL_COST = 8  # to clear or load it, and to store it
# Beside the shaders. A tiler writes each vertex to memory and reads it again.
_VERTEX, _FRAGMENT, _BLENDING = 48, 4, 4


def shader_costs(kernel: Kernel) -> tuple[float, float, float]:
    """Of a vertex, without fetching it; of a fragment; and of blending one."""
    costs = {
        stage.name: invocation_cost(stage.code, stage.entry_point, tuple(stage.specialization.items()))
        for stage in kernel.stages
    }
    fragment = costs.pop("fragment", 0)
    return _VERTEX + sum(costs.values()), _FRAGMENT + fragment, _BLENDING
