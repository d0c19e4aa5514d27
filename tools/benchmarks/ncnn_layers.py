"""Makes ncnn create the pipelines of many kinds of layer, specialized as a real network's are. It runs none."""

import tempfile
from pathlib import Path

import ncnn

_SIDE, _CHANNELS = 28, 32
_PLAIN = """
    AbsVal Clip DeepCopy Dropout ELU Erf Flatten GELU HardSigmoid HardSwish LRN Mish
    Packing Padding Permute PixelShuffle ReLU Reduction Reorg ShuffleChannel Sigmoid Softmax Swish TanH UnaryOp
""".split()  # noqa: SIM905
_PARAM_MAGIC = "7767517"


def _layers() -> list[tuple[str, str]]:
    """Each one's type and its parameters, by ncnn's numbering."""
    layers = [(kind, "") for kind in _PLAIN]
    layers += [(kind, f"0={_CHANNELS}") for kind in ("BatchNorm", "InstanceNorm", "PReLU", "Scale")]
    layers += [("Interp", f"0={method} 1=2.0 2=2.0") for method in (1, 2, 3)]
    layers.append(("InnerProduct", f"0=64 2={64 * _CHANNELS * _SIDE**2}"))
    layers.append(("BinaryOp", "0=2 1=1 2=0.5"))
    layers += [("Pooling", "0=0 1=2 2=2"), ("Pooling", "0=1 1=3 2=1"), ("Pooling", "0=1 4=1")]
    for kernel, stride in ((1, 1), (3, 1), (3, 2), (5, 1), (7, 2)):
        shape = f"1={kernel} 3={stride}"
        for outputs in (3, 64):
            weights = outputs * _CHANNELS * kernel**2
            layers += [(kind, f"0={outputs} {shape} 6={weights}") for kind in ("Convolution", "Deconvolution")]
        layers.append(("ConvolutionDepthWise", f"0={_CHANNELS} {shape} 6={_CHANNELS * kernel**2} 7={_CHANNELS}"))
    return layers


def main() -> None:
    layers = _layers()
    lines = [_PARAM_MAGIC, f"{2 * len(layers)} {2 * len(layers)}"]
    for index, (kind, parameters) in enumerate(layers):
        lines.append(f"Input input{index} 0 1 in{index} -23330=4,3,{_SIDE},{_SIDE},{_CHANNELS}")
        lines.append(f"{kind} layer{index} 1 1 in{index} out{index} {parameters}")
    ncnn.create_gpu_instance("libvulkan.so.1")
    with tempfile.TemporaryDirectory() as folder, ncnn.Net() as net:
        Path(folder, "model.param").write_text("\n".join(lines) + "\n")
        Path(folder, "model.bin").write_bytes(bytes(16 << 20))  # zeros are valid weights
        net.opt.use_vulkan_compute = True
        net.set_vulkan_device(0)
        if net.load_param(f"{folder}/model.param") or net.load_model(f"{folder}/model.bin"):
            raise SystemExit("ncnn refused the model")
    print("{}")


main()
