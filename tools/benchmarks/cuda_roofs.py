"""What CUDA gets on this card for a copy and for FP32, to hold the roofs of `explain` against. It needs CuPy."""

from collections.abc import Callable
from functools import partial
from importlib import import_module

_BYTES, _THREADS, _CHAINS, _ROUNDS = 256 << 20, 256, 8, 4096
_SOURCE = f"""
extern "C" __global__ void copy(const float4* source, float4* target) {{
    unsigned at = blockIdx.x * blockDim.x + threadIdx.x;
    target[at] = source[at];
}}
extern "C" __global__ void multiply_add(float* target, float a, float b) {{
    float x[{_CHAINS}], sum = 0;
    for (int chain = 0; chain < {_CHAINS}; chain++) x[chain] = threadIdx.x + chain;
    #pragma unroll 32
    for (int round = 0; round < {_ROUNDS}; round++)
        for (int chain = 0; chain < {_CHAINS}; chain++) x[chain] = fmaf(x[chain], a, b);
    for (int chain = 0; chain < {_CHAINS}; chain++) sum += x[chain];
    target[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}}
"""


def cuda_roofs() -> tuple[float, float]:
    """Bytes read and written a second, and operations a second, on CUDA's first GPU."""
    cupy = import_module("cupy")

    def seconds(launch: Callable[[], object]) -> float:
        times = []
        for _ in range(20):
            start, end = cupy.cuda.Event(), cupy.cuda.Event()
            start.record()
            for _ in range(10):
                launch()
            end.record()
            end.synchronize()
            times.append(cupy.cuda.get_elapsed_time(start, end) / 1e4)
        return float(min(times))

    source = cupy.arange(_BYTES // 4, dtype=cupy.uint32)
    target, module = cupy.empty_like(source), cupy.RawModule(code=_SOURCE)
    blocks, factor = 64 * cupy.cuda.Device().attributes["MultiProcessorCount"], cupy.float32(0.5)
    adding = seconds(partial(module.get_function("multiply_add"), (blocks,), (_THREADS,), (target, factor, factor)))
    by_kernel = partial(module.get_function("copy"), (_BYTES // 16 // _THREADS,), (_THREADS,), (source, target))
    copying = min(map(seconds, (by_kernel, partial(target.data.copy_from_device_async, source.data, _BYTES))))
    return 2 * _BYTES / copying, 2 * _CHAINS * _ROUNDS * blocks * _THREADS / adding
