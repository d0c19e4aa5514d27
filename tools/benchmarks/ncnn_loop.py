"""A real program for the benchmarks: ncnn runs a small CNN again and again. It is paced as the workload is."""

import json
import sys
import tempfile
import time
import zlib
from itertools import chain
from pathlib import Path

import ncnn
import numpy as np

BLOCKS = 12
CHANNELS = 32


def load_network(net: ncnn.Net, folder: Path) -> None:
    layers = ["Input in 0 1 b0"]
    sizes = []
    for block in range(BLOCKS):
        sizes += [9 * CHANNELS, CHANNELS * CHANNELS]
        layers += [
            f"ConvolutionDepthWise d{block} 1 1 b{block} m{block} 0={CHANNELS} 1=3 4=1 6={sizes[-2]} 7={CHANNELS}",
            f"Convolution p{block} 1 1 m{block} b{block + 1} 0={CHANNELS} 1=1 6={sizes[-1]} 9=1",
        ]
    layers.append(f"Pooling mean 1 1 b{BLOCKS} out 0=1 4=1")
    (folder / "param").write_text("\n".join(["7767517", f"{len(layers)} {len(layers)}", *layers, ""]))
    weights = (np.random.default_rng(0).uniform(-0.3, 0.3, size).astype("f4") for size in sizes)
    (folder / "bin").write_bytes(b"".join(bytes(4) + own.tobytes() for own in weights))
    if net.load_param(str(folder / "param")) or net.load_model(str(folder / "bin")):
        sys.exit("ncnn refused the network")


def infer(net: ncnn.Net, image: ncnn.Mat, times: int) -> dict[str, object]:
    began, out = time.perf_counter_ns(), image
    for _ in range(times):
        with net.create_extractor() as extractor:
            extractor.input("b0", image)
            _, out = extractor.extract("out")
    took, values = time.perf_counter_ns() - began, np.array(out)
    return {"wall_ns": took, "checksum": zlib.crc32(values.tobytes()), "sample": values.ravel().tolist()}


# Left to itself, ncnn may open the driver without the loader.
ncnn.create_gpu_instance("libvulkan.so.1")
with ncnn.Net() as network, tempfile.TemporaryDirectory() as scratch:
    network.opt.use_vulkan_compute = True
    network.opt.num_threads = 1
    network.set_vulkan_device(0)
    load_network(network, Path(scratch))
    pixels = np.ones((CHANNELS, 56, 56), "f4")
    picture = ncnn.Mat(pixels).clone()
    for times in chain([1], map(int, sys.stdin)):
        print(json.dumps(infer(network, picture, times)), flush=True)
