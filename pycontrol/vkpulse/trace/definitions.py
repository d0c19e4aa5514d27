"""Merges what each process defined into one list of GPUs and one of kernels."""

import math
import struct
from collections import defaultdict
from collections.abc import Mapping
from hashlib import blake2b
from typing import get_args

import numpy as np

from vkpulse import _decoder
from vkpulse.errors import VkpulseError
from vkpulse.executables import Executable
from vkpulse.trace.naming import Clues
from vkpulse.trace.records import Records, short_text, split_fields
from vkpulse.trace.tables import NONE, Blending, Gpu, Ints, Kernel, Kind, Stage, Variants

_MOST_GPUS = 1024
_CPU_DEVICE_TYPE = 4
_PIPELINE, _MODULE, _SYMBOL = range(3)
_STAGES = {1: "vertex", 2: "tessellation control", 4: "tessellation evaluation", 8: "geometry", 16: "fragment"}
_STAGES |= {64: "task", 128: "mesh"}
_BLENDING = {bytes([number]): name for number, name in enumerate(get_args(Blending))}


def merge_gpus(devices: Records) -> tuple[list[Gpu], Ints]:
    """The GPUs, and the GPU of each logical device."""
    gpus: list[Gpu] = []
    identities: list[tuple[tuple[object, ...], bytes]] = []
    gpu_of_device = []
    for device, _, tail in devices:
        name, driver = map(short_text, split_fields(tail, 2)[:2])
        model, uuid = (name, device["vendor"], device["product"], device["driver_version"]), bytes(device["uuid"])
        # A Vulkan 1.0 program cannot learn the UUID.
        same = (i for i, known in enumerate(identities) if known[0] == model and _may_be_same(known[1], uuid))
        gpu = next(same, len(gpus))
        if gpu == _MOST_GPUS:
            raise VkpulseError(
                f"the trace names more than {_MOST_GPUS:,} GPUs, so it cannot be right. Record it again."
            )
        if gpu == len(gpus):
            identities.append((model, uuid))
            gpus.append(Gpu(name, driver, device["vendor"], device["type"] == _CPU_DEVICE_TYPE, device["lanes"]))
            (tick,) = struct.unpack("f", struct.pack("I", device["tick_period"]))
            gpus[-1].tick = tick if 0 < tick < math.inf else 0
        gpu_of_device.append(gpu)
    return gpus, np.array(gpu_of_device, np.int32)


def _may_be_same(uuid: bytes, other: bytes) -> bool:
    return uuid == other or not any(uuid) or not any(other)


def merge_kernels(
    records: dict[str, Records], gpu_of_device: Ints, first_batches: Ints, more_modules: Mapping[int, bytes]
) -> tuple[list[Kernel], list[Clues], Ints]:
    """The kernels, still without names; the clues to their names; and the kernel of each record.

    Each pipeline has a record. Those with the same hash and the same last debug name are one kernel.
    """
    modules = {**more_modules, **{module["hash"]: code for module, _, code in records["Module"]}}
    names_by_hash, last_names = _read_names(records["Name"], len(records["Kernel"].rows))
    _name_unrecorded(records, last_names)

    kinds = dict(enumerate(get_args(Kind)))
    kernels: list[Kernel] = []
    clues = []
    rows: dict[tuple[int, int, str], int] = {}
    executables: dict[tuple[int, int], list[Executable]] = defaultdict(list)  # the layer reads them once a shader
    first_on_device: dict[tuple[int, int], int] = {}
    kernel_of_record = []
    for (record, _, tail), own_names, first_batch in zip(
        records["Kernel"], last_names, first_batches.tolist(), strict=True
    ):
        gpu = int(gpu_of_device[record["device"]])
        debug_name = next((name for name in own_names if name.strip()), "")
        row = rows.setdefault((gpu, record["hash"], debug_name), len(kernels))
        if row == len(kernels):
            entry_point, specialization, title, formats, stages, blending = split_fields(tail, 6)[:6]
            shader_id = f"{record['hash']:016x}"
            kernels.append(
                Kernel(
                    id=_id_of(shader_id, debug_name),
                    shader_id=shader_id,
                    kind=kinds.get(record["kind"], "other"),
                    gpu=gpu,
                    code=modules.get(record["module"], b""),
                    entry_point=short_text(entry_point),
                    specialization=_constants(specialization),
                    stages=_stages(stages, modules),
                    blending=_BLENDING.get(blending, "off"),
                    executables=executables[gpu, record["hash"]],
                )
            )
            shared_names = (*names_by_hash[_PIPELINE, record["hash"]], *names_by_hash[_MODULE, record["module"]])
            clues.append(
                Clues(
                    given=(*own_names, *shared_names, short_text(title)),
                    symbols=tuple(names_by_hash[_SYMBOL, record["module"]]),
                    extent=(record["width"], record["height"]),
                    views=record["views"],
                    formats=short_text(formats),
                )
            )
        if first_batch != NONE:
            place = row, record["device"]
            first_on_device[place] = min(first_batch, first_on_device.get(place, first_batch))
        kernel_of_record.append(row)
    for (row, _), first_batch in first_on_device.items():
        kernels[row].first_batches.append(first_batch)
    return kernels, clues, np.array(kernel_of_record, np.int32)


def _constants(specialization: bytes) -> dict[int, bytes]:
    values = split_fields(specialization)
    return {int.from_bytes(id_, "little"): value for id_, value in zip(values[::2], values[1::2], strict=False)}


def _stages(tail: bytes, modules: Mapping[int, bytes]) -> tuple[Stage, ...]:
    parts = iter(split_fields(tail))
    return tuple(
        Stage(name, modules.get(int.from_bytes(module, "little"), b""), short_text(entry_point), _constants(values))
        for bit, module, entry_point, values in zip(parts, parts, parts, parts, strict=False)
        if (name := _STAGES.get(int.from_bytes(bit, "little")))
    )


def _read_names(names: Records, kernels: int) -> tuple[dict[tuple[int, int], dict[str, None]], list[list[str]]]:
    """The names that hold for a whole hash, by source and hash; and each kernel record's last names, by source."""
    by_hash: dict[tuple[int, int], dict[str, None]] = defaultdict(dict)
    last = [["", ""] for _ in range(kernels)]
    for name, _, tail in names:
        if name["kernel"] < kernels:
            last[name["kernel"]][name["source"]] = short_text(tail)
        else:
            by_hash[name["source"], name["hash"]][short_text(tail)] = None
    return by_hash, last


def _name_unrecorded(records: dict[str, Records], last_names: list[list[str]]) -> None:
    """Gives a record with neither name nor work its shader's name, if that has only one.

    Pipelines that share a record by name are created under such a record, which so holds their creation times.
    """
    hashes, recorded = records["Kernel"].rows["hash"].tolist(), set(records["Variant"].rows["kernel"].tolist())
    names: dict[int, set[tuple[str, ...]]] = defaultdict(set)
    for row, own in enumerate(last_names):
        if any(own) or row in recorded:
            names[hashes[row]].add(tuple(own))
    for row, own in enumerate(last_names):
        if len(names[hashes[row]]) == 1:
            own[:] = next(iter(names[hashes[row]]))


def _id_of(shader_id: str, debug_name: str) -> str:
    """It does not depend on what else the program made, or in which order, so it is the same in every run."""
    return blake2b(f"{shader_id}{debug_name}".encode(), digest_size=8).hexdigest() if debug_name else shader_id


def read_variants(variants: Records, kernel_of_record: Ints) -> Variants:
    sized = list(zip(variants.rows["words"].tolist(), variants.tails, strict=True))
    words = [struct.unpack_from(f"<{count}I", tail) for count, tail in sized]
    return Variants(
        kernel=kernel_of_record[variants.rows["kernel"]],
        words=[(*own[:3], own[3] & _decoder.INDIRECT, *own[4:]) for own in words],
        precision=[tail[4 * count : 5 * count] for count, tail in sized],
        conditional=np.array([own[3] & _decoder.CONDITIONAL for own in words], bool),
    )
