"""The .vksnap file: what is in it, and that a bad one gets one clear line."""

import gzip
import io
import json
import pickle
import struct
import zipfile

import numpy as np
import pytest

from support.snapshots import FORMAT_1, members_of, zipped
from vkpulse.errors import VkpulseError
from vkpulse.gpu.description import Resource
from vkpulse.gpu.formats import image_size
from vkpulse.gpu.snapshot import open_snapshot, write_snapshot

X = np.arange(64, dtype="f4")


@pytest.fixture
def opened(tmp_path):
    def from_bytes(data):
        (tmp_path / "k.vksnap").write_bytes(data)
        return open_snapshot(tmp_path / "k.vksnap")

    return from_bytes


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def test_format_1_opens_whole():
    snapshot = open_snapshot(FORMAT_1)
    dispatch = snapshot.dispatch
    assert (dispatch.name, dispatch.groups, dispatch.workgroup_size) == ("scale", (2, 1, 1), (32, 1, 1))
    assert (snapshot.origin.device, snapshot.origin.alone_ns) == ("Dummy GPU", 12_000)
    assert snapshot.values == {"table": 0x7F00_0000_1000, "scale": 2}
    assert snapshot.inputs["x"].tolist() == snapshot.inputs[0].tolist() == X.tolist()
    assert snapshot.outputs["y"][:2].tolist() == [102, 204]
    assert (snapshot.inputs["photo"].tolist(), snapshot.inputs["photo level 1"].tolist()) == ([[1, 2], [3, 4]], [[5]])
    assert snapshot.inputs["0x7f0000001000"].view("f4").tolist() == [100, 200, 300, 400]


def test_it_is_written_in_pieces_for_its_owner_alone_and_numpy_opens_it(tmp_path):
    old, path = open_snapshot(FORMAT_1), tmp_path / "k.vksnap"
    pieces = {name: (bytes(piece) for piece in np.array_split(data, 3)) for name, data in old.before.items()}
    write_snapshot(path, old.dispatch, old.origin, pieces, old.after)
    assert path.stat().st_mode & 0o777 == 0o600
    with np.load(path) as arrays:
        assert json.loads(arrays["description.json"])["format"] == 1
        assert arrays["shader.spv"] == old.dispatch.code
        assert arrays["before/r0"].view("f4")[:64].tolist() == X.tolist()
    with pytest.raises(VkpulseError, match="cannot save r0: it has 3 bytes, not 512"):
        write_snapshot(path, old.dispatch, old.origin, {**old.before, "r0": b"abc"}, {})
    assert open_snapshot(path).dispatch == old.dispatch
    path.write_bytes(zipped({"letter.txt": b"Dear"}))
    with pytest.raises(VkpulseError, match="it exists, and is no snapshot"):
        old.save(path)


def test_a_changed_copy_leaves_the_original_as_it_is(tmp_path):
    old = open_snapshot(FORMAT_1)
    old.changed({"x": -X, "photo level 1": 9}, {"scale": 3}, groups=1).save(tmp_path / "k.vksnap")
    new = open_snapshot(tmp_path / "k.vksnap")
    assert (new.inputs["x"][5], new.inputs["photo level 1"][0, 0], new.values["scale"]) == (-5, 9, 3)
    assert (new.dispatch.groups, dict(new.after), old.inputs["x"][5]) == ((1, 1, 1), {}, 5)
    for changes, message in (
        ({"inputs": {"z": 1}}, "has no input 'z'. It has: 0, x"),
        ({"inputs": {"x": [1, 2]}}, r"float32 in the shape \(64,\)"),
        ({"values": {"table": 0.5}}, "'table' is uint64"),
        ({"groups": (1, 2, 3, 4)}, "is not a grid"),
    ):
        with pytest.raises(VkpulseError, match=message):
            old.changed(**changes)


def test_a_child_process_gets_the_contents_even_if_the_file_has_been_replaced(opened, tmp_path):
    old = opened(FORMAT_1.read_bytes())
    assert len(pickle.dumps(old)) < 1000
    old.changed({"x": 7}).save(tmp_path / "k.vksnap")
    assert pickle.loads(pickle.dumps(old)).inputs["x"].tolist() == X.tolist()


def test_one_that_was_packed_anew_with_typed_arrays_opens(opened):
    members = members_of(FORMAT_1) | {"before/r0.npy": npy(np.full((2, 64), 7, "f4")), "../../notes": b""}
    assert opened(zipped(dict(reversed(members.items())), zipfile.ZIP_DEFLATED)).inputs["x"][9] == 7


@pytest.mark.parametrize(
    ("format_", "size"),
    [
        ("R8G8B8_SRGB", 3 * 37),
        ("R16G16_SFLOAT", 4 * 37),
        ("BC1_RGB_UNORM_BLOCK", 8 * 6),
        ("ASTC_8x6_UNORM_BLOCK", 48),
        ("ETC2_R8G8B8A8_SRGB_BLOCK", 16 * 6),
        ("D24_UNORM_S8_UINT", 4 * 37),
        ("E5B9G9R9_UFLOAT_PACK32", 4 * 37),
    ],
)
def test_the_size_of_an_image(format_, size):
    """Of 5×6, 2×3 and 1×1 texels."""
    assert image_size(Resource(format=format_, dimensions=2, extent=(5, 6, 1), levels=3, layers=2)) == 2 * size


def with_size(data, name, size):
    """In the zip's directory."""
    at = data.rindex(name.encode()) - 46 + 24
    return data[:at] + struct.pack("<I", size) + data[at + 4 :]


GOOD, MEMBERS = FORMAT_1.read_bytes(), members_of(FORMAT_1)
AT_DATA = GOOD.index(X.tobytes()) + 20
BAD_FILES = {
    "empty": (b"", "is no snapshot: it is empty"),
    "a pointer": (b"version https://git-lfs.github.com/spec/v1\n", "is no snapshot: it is a Git LFS pointer"),
    "gzip": (gzip.compress(GOOD), "is no snapshot: it is compressed"),
    "PowerShell": (GOOD.decode("latin-1").encode("utf-16"), "is no snapshot: it was saved as text"),
    "a trace": (b"VKPULSE\x1a" + bytes(100), "is no snapshot"),
    "another zip": (zipped({"arr_0.npy": npy(X)}), "is no snapshot"),
    "cut off": (GOOD[:-30], "is damaged: it was cut off"),
    "a flipped bit": (GOOD[:AT_DATA] + b"\1" + GOOD[AT_DATA + 1 :], "before/r0.npy has the wrong checksum"),
    "a missing array": (zipped({k: v for k, v in MEMBERS.items() if k != "before/r1.npy"}), "it lacks before/r1.npy"),
    "a short array": (zipped(MEMBERS | {"after/r0.npy": npy(X)}), "does not hold 512 plain bytes"),
    "a pickle": (zipped(MEMBERS | {"before/r2.npy": npy(np.array([print, print]))}), "does not hold 16 plain bytes"),
    "no array": (zipped(MEMBERS | {"before/r2.npy": b"\x93NUMPY\1\0\4\0{{{{"}), "before/r2.npy is no array"),
    "a bomb": (
        zipped(MEMBERS | {"before/r0.npy": bytes(1 << 24)}, zipfile.ZIP_DEFLATED),
        "has 16,777,216 bytes, and may",
    ),
    "a bomb that lies": (
        with_size(zipped(MEMBERS | {"before/r0.npy": bytes(1 << 24)}, zipfile.ZIP_DEFLATED), "before/r0.npy", 640),
        "is damaged: Bad CRC",
    ),
    "bzip2": (zipped(MEMBERS, zipfile.ZIP_BZIP2), "a method other than deflate"),
    "no JSON": (zipped(MEMBERS | {"description.json": b"[" * 100_000}), "is damaged"),
    "a later format": (zipped(MEMBERS | {"description.json": b'{"format": 2}'}), "has format 2.*Upgrade vkpulse"),
    "no SPIR-V": (zipped(MEMBERS | {"shader.spv": bytes(64)}), "is damaged"),
    "invalid SPIR-V": (
        zipped(MEMBERS | {"shader.spv": MEMBERS["shader.spv"].replace(b"\x81\0\5\0", b"\x80\0\5\0")}),
        "is invalid SPIR-V, which vkpulse gives to no driver",
    ),
}


@pytest.mark.parametrize("case", BAD_FILES)
def test_a_bad_file_is_refused_by_name(opened, case):
    data, message = BAD_FILES[case]
    with pytest.raises(VkpulseError, match=rf"k\.vksnap .*{message}") as raised:
        opened(data)
    assert "\n" not in str(raised.value)


def test_more_than_memory_holds_is_not_unpacked(opened, monkeypatch):
    monkeypatch.setattr("vkpulse.gpu.snapshot.spare_memory", lambda: 4000)
    with pytest.raises(VkpulseError, match=r"is too large: it unpacks to .* memory allows 1\.00 kB"):
        opened(zipped(MEMBERS, zipfile.ZIP_DEFLATED))


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        ("groups.0", -1, "Expected `int` >= 0"),
        ("entry_point", "other", "no entry point named 'other'"),
        ("subgroup_size", 24, "cannot require a subgroup size of 24"),
        ("specialization.0", "AAAAAA==", "no compute shader with a workgroup size"),
        ("specialization.1", "AA==", "BIAS takes 4 bytes, and is given 1"),
        ("addressed.0.name", "../r2", "the name '../r2'"),
        ("addressed.0.size", 1 << 40, "before/r2.npy does not hold 1,099,511,627,776 plain bytes"),
        ("addressed.0.address", 1 << 64, "has no address"),
        ("bindings.0.number", 1, "it has a binding twice"),
        ("bindings.0.number", 9, r"uses binding 0 \(x\), which is not bound"),
        ("bindings.0.type", "UNIFORM_BUFFER", "is a storage buffer, and a uniform buffer is bound"),
        ("bindings.0.type", "TENSOR_ARM", "which vkpulse cannot replay"),
        ("bindings.0.descriptors.0.resource.size", 4096, "the name 'r0' is not one resource's"),
        ("bindings.1.descriptors.0.size", 260, "binding 0.1 has a range outside r0"),
        ("bindings.2.descriptors.0.resource.extent", [64, 64, 1], "levels and layers of r1 do not agree"),
        ("bindings.2.descriptors.0.resource.format", "G8_B8R8_2PLANE_420_UNORM", "cannot replay the format"),
        ("bindings.2.descriptors.0.first_level", 1, "has a view of r1 that is invalid"),
        ("bindings.2.descriptors.0.view", "CUBE", "has a view of r1 that is invalid"),
        ("bindings.2.descriptors.0.format", "R32_UINT", "does not suit the bound 2D R32_UINT"),
        ("bindings.2.descriptors.0.sampler", None, "lacks a sampler"),
        ("bindings.2.descriptors.0.sampler.unnormalized", True, "has a sampler whose state is invalid"),
    ],
)
def test_a_description_that_would_mislead_a_driver_is_refused(opened, place, value, message):
    description = json.loads(MEMBERS["description.json"])
    *path, last = ["dispatch", *place.split(".")]
    node = description
    for step in path:
        node = node[int(step) if isinstance(node, list) else step]
    node[int(last) if isinstance(node, list) else last] = value
    with pytest.raises(VkpulseError, match=rf"k\.vksnap is damaged: .*{message}"):
        opened(zipped(MEMBERS | {"description.json": json.dumps(description).encode()}))
