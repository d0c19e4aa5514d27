"""ncnn: three inferences of a small classifier with made-up weights, 39 dispatches in five submits.

Prints a checksum. ncnn names nothing, and calls Vulkan from an exit handler.
"""

import hashlib
import tempfile
from pathlib import Path

import ncnn
import numpy as np

CHANNELS, CLASSES, SIDE = 8, 10, 32
# Each layer's type, the number of its weights, and its parameters by ncnn's numbering.
LAYERS = [
    ("Convolution", CHANNELS * 3 * 9, {0: CHANNELS, 1: 3, 4: 1, 6: CHANNELS * 3 * 9, 9: 1}),
    ("Pooling", 0, {1: 2, 2: 2}),
    ("ConvolutionDepthWise", CHANNELS * 9, {0: CHANNELS, 1: 3, 4: 1, 6: CHANNELS * 9, 7: CHANNELS}),
    ("Pooling", 0, {0: 1, 4: 1}),
    ("InnerProduct", CHANNELS * CLASSES, {0: CLASSES, 2: CHANNELS * CLASSES}),
    ("Softmax", 0, {1: 1}),
]
PARAM_MAGIC = "7767517"
FLOAT32_TAG = bytes(4)


def write_model(folder):
    lines = [PARAM_MAGIC, f"{len(LAYERS) + 1} {len(LAYERS) + 1}", f"Input input 0 1 blob0 0={SIDE} 1={SIDE} 2=3"]
    weights = b""
    for index, (kind, count, parameters) in enumerate(LAYERS):
        settings = " ".join(f"{key}={value}" for key, value in parameters.items())
        lines.append(f"{kind} layer{index} 1 1 blob{index} blob{index + 1} {settings}")
        if count:
            weights += FLOAT32_TAG + (np.sin(np.arange(count)) / 2).astype(np.float32).tobytes()
    (folder / "model.param").write_text("\n".join(lines) + "\n")
    (folder / "model.bin").write_bytes(weights)


def classify(net, seed):
    image = np.random.default_rng(seed).random((3, SIDE, SIDE), np.float32)
    with net.create_extractor() as extractor:
        extractor.input("blob0", ncnn.Mat(image).clone())
        _, scores = extractor.extract(f"blob{len(LAYERS)}")
        return np.array(scores)


def main():
    # Without the loader's name, ncnn would open a driver named in VK_DRIVER_FILES itself.
    ncnn.create_gpu_instance("libvulkan.so.1")
    with tempfile.TemporaryDirectory() as folder, ncnn.Net() as net:
        write_model(Path(folder))
        net.opt.use_vulkan_compute = True
        for option in ("use_fp16_packed", "use_fp16_storage", "use_fp16_arithmetic"):
            setattr(net.opt, option, False)
        net.set_vulkan_device(0)
        net.load_param(f"{folder}/model.param")
        net.load_model(f"{folder}/model.bin")
        scores = np.stack([classify(net, seed) for seed in range(3)])
    np.testing.assert_allclose(scores.sum(axis=1), 1, rtol=1e-4)
    print(hashlib.sha256(scores.tobytes()).hexdigest())


if __name__ == "__main__":
    main()
