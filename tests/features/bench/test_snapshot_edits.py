"""Every wrong edit of a snapshot is caught, and no right one is rejected."""

import struct
from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs

from support.snapshots import SnapshotBuilder
from vkpulse.errors import VkpulseError
from vkpulse.features.bench.settings import Settings
from vkpulse.features.bench.snapshot_plan import make_snapshot_plan
from vkpulse.gpu.description import Descriptor
from vkpulse.gpu.snapshot import Origin, open_snapshot

X = np.linspace(1, 2, 128, dtype="f4")
IDS = np.arange(64, dtype="u4")
BUFFERS = """layout(binding = 0) buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
"""


@pytest.fixture
def judge(compare, write, tmp_path):
    """Each edit is a text for EDIT in the source, with a part of the reason why it is wrong, or None."""

    def judged(builder, source, original, edits, groups=2, **fields):
        snapshot = builder.save(tmp_path / "k.vksnap", source.replace("EDIT", original), groups, **fields)
        files = [write(f"{number}.comp", source.replace("EDIT", text)) for number, text in enumerate(edits)]
        result = compare(snapshot, *files, seconds=0.001)
        assert result.self_check.matches, result.self_check.text
        for (text, reason), variant in zip(edits.items(), result.variants[1:], strict=True):
            assert (variant.verdict == "wrong", variant.outputs_match) == (bool(reason), not reason), (text, variant)
            assert (reason or "") in variant.reason, text
        return result

    return judged


def test_edits_of_a_kernel_whose_output_already_holds_the_right_values(judge):
    """As it does when a program runs the same dispatch again and again."""
    right = np.where(np.arange(128) < 120, 3 * X, 0)
    right[7] = 0
    body = "if (ID < n) y[ID] = ID == 7 ? 0 : 3 * x[ID];"
    result = judge(
        SnapshotBuilder().buffer(X).buffer(right, right),
        BUFFERS + "layout(push_constant) uniform Push { uint n; }; void main() { EDIT }",
        body,
        {
            body.replace("3 * x[ID]", "x[ID] + x[ID] + x[ID] * 1.000001"): None,
            "uint i = 127 - ID; float v = i == 7 ? 0 : 3 * x[i]; if (i < n && y[i] != v) y[i] = v;": None,
            "float kept = x[ID]; x[ID] = 3 * kept; if (ID < n) y[ID] = ID == 7 ? 0 : x[ID]; x[ID] = kept;": None,
            body.replace("3 *", "3.01 *"): "119 of 128 values in binding 1 (y), first y[0]: 3.01 against 3.0",
            body + "if (ID == 99) y[ID] += 0.5;": "1 of 128 values in binding 1 (y), first y[99]",
            body.replace("x[ID]", "x[ID ^ 1]"): "first y[0]",
            body + "if (ID == 3) y[3] = uintBitsToFloat(0x7FC00000u);": "first y[3]: nan against",
            body.replace("ID < n", "ID < n / 2"): "does not write 60 of 128 values in binding 1 (y), first y[60]",
            body.replace("ID < n", "ID < n && ID != 7"): "does not write 1 of 128 values",
            "": "does not write 120 of 128 values",
            "if (ID < n) y[ID] = 0.5 * y[ID] + (ID == 7 ? 0 : 1.5 * x[ID]);": "what the memory held before",
            body.replace("ID < n", "ID <= n"): "The original does not write there",
            body + "else y[ID] = 0;": "writes 8 of 128 values in binding 1 (y), first y[120], where the original does",
            body + "if (ID == 127) x[ID] = 5;": "binding 0 (x), first x[127]: 5.0 against 2.0",
            body + "if (ID == 127) x[ID] = 2;": "writes 1 of 128 values in binding 0 (x), first x[127], where",
            body
            + "if (ID == 0) y[y.length()] = 1;": "writes 4 bytes outside the range of binding 1 (y), first byte 512",
        },
        push_constants=struct.pack("I", 120),
    )
    assert not result.passed
    assert result.best.verdict != "wrong"
    assert all(each.ratio > 0 for each in result.variants)


def test_edits_of_an_update_in_place_that_changed_nothing(judge):
    judge(
        SnapshotBuilder().buffer(X, X).buffer(X, X),
        BUFFERS + "void main() { EDIT }",
        "x[ID] = max(x[ID], 0); y[ID] = min(y[ID], 6);",
        {
            "if (x[ID] < 0) x[ID] = 0; if (y[ID] > 6) y[ID] = 6;": None,
            "if (ID < 64) x[ID] = max(x[ID], 0); y[ID] = min(y[ID], 6);": "not write 64 of 128 values in binding 0",
            "x[ID] = max(x[ID], 0); if (ID > 0) y[ID] = min(y[ID], 6);": "does not write 1 of 128 values in binding 1",
        },
    )


def test_a_missing_write_among_indices_in_one_buffer(judge):
    data = np.concatenate([63 - IDS, 2 * IDS, 2 * (63 - IDS)])
    judge(
        SnapshotBuilder().buffer(data, data),
        "layout(binding = 0) buffer D { uint v[]; }; void main() { uint found = v[64 + v[ID]]; EDIT }",
        "v[128 + ID] = found;",
        {
            "if (v[128 + ID] != found) v[128 + ID] = found;": None,
            "if (ID != 63) v[128 + ID] = found;": "does not write 1 of 192 values in binding 0 (v), first v[191]",
        },
        groups=1,
    )


def test_members_are_compared_in_their_own_types(judge):
    items = np.zeros(
        64,
        {
            "names": list("pcwhk"),
            "formats": ["3f4", "u4", "f2", "2f2", "f4"],
            "offsets": [0, 12, 16, 20, 24],
            "itemsize": 32,
        },
    )
    after = items.copy()
    after["p"], after["c"], after["w"], after["h"], after["k"] = 1.5, 1_000_000, 2, (3, 4), np.nan
    source = """#extension GL_EXT_shader_16bit_storage : require
        struct Item { vec3 place; uint count; float16_t weight; uint halves; float unknown; };
        layout(binding = 0) writeonly buffer Items { Item items[]; };
        void main() {
            vec3 place = vec3(1.5); uint count = 1000000; float weight = 2, unknown = uintBitsToFloat(0x7FC00000u + ID);
            vec2 pair = vec2(3, 4 + ID / 64);
            bool all = true;
            EDIT
            items[ID].place = place; items[ID].count = count; items[ID].weight = float16_t(weight);
            items[ID].halves = packHalf2x16(pair);
            if (all) items[ID].unknown = unknown;
        }"""
    judge(
        SnapshotBuilder().buffer(*[after.view("u1")] * 2),
        source,
        "",
        {
            "place += 1e-5; weight += 0.002; pair += 0.004; unknown = uintBitsToFloat(0xFFC00001u);": None,
            "place.z += 0.01;": "64 of 192 values in binding 0 (items), first items.place[0][2]",
            "count++;": "first items.count[0]: 1000001 against 1000000, with differences of up to 1",
            "weight = 2.5;": "first items.weight[0]: 2.5 against 2.0",
            "pair.x = 3.5;": "first items.halves[0][0]: 3.5 against 3.0",
            "unknown = 0;": "0.0 against nan",
            "all = false;": "does not write 64 of 64 values",
        },
        groups=1,
    )


def test_floats_and_integers_in_one_array_of_words(judge):
    after = np.stack([X[:64].view("u4"), IDS + 1], axis=1)
    judge(
        SnapshotBuilder().buffer(X).buffer(0 * after, after),
        """layout(binding = 0) readonly buffer X { float x[]; };
        layout(binding = 1) writeonly buffer Y { uint y[]; };
        void main() { float v = x[ID]; uint n = ID + 1; EDIT y[2 * ID] = floatBitsToUint(v); y[2 * ID + 1] = n; }""",
        "",
        {"v *= 1.000001;": None, "v *= 1.01;": "64 of 128 values", "n += uint(ID == 5);": "1 of 128 values"},
        groups=1,
    )


def test_edits_that_write_by_address(judge):
    builder = SnapshotBuilder()
    builder.resource(X, X, address=0x1_0000_0000)
    builder.resource(2 * X, 2 * X, address=0x2_0000_0000)
    judge(
        builder,
        """#extension GL_EXT_buffer_reference : require
        layout(buffer_reference, buffer_reference_align = 4) buffer Floats { float v[]; };
        layout(push_constant) uniform Push { Floats x; Floats y; };
        void main() { EDIT }""",
        "y.v[ID] = 2 * x.v[ID];",
        {
            "y.v[ID] = x.v[ID] * 2.000001;": None,
            "y.v[ID] = x.v[ID];": "128 of 128 values in the memory at 0x200000000",
            "if (ID < 100) y.v[ID] = 2 * x.v[ID];": "does not write 28 of 128 values",
            "y.v[ID] = 2 * x.v[ID]; y.v[128] = 1;": "writes 4 bytes outside",
        },
        push_constants=struct.pack("2Q", 0x1_0000_0000, 0x2_0000_0000),
    )


@pytest.mark.parametrize("value", ["0.4", "max(imageLoad(picture, at).x, 0.4)"], ids=["written", "updated"])
def test_edits_that_write_an_image(judge, value):
    builder, texels = SnapshotBuilder(), np.full((2, 64, 4), 102, "u1")
    image = builder.resource(texels, texels, format="R8G8B8A8_UNORM", dimensions=2, extent=(64, 2, 1))
    store = f"imageStore(picture, at, vec4({value}));"
    judge(
        builder.bind(Descriptor.of(image), type_="STORAGE_IMAGE"),
        "layout(binding = 0, rgba8) uniform image2D picture; void main() { ivec2 at = ivec2(ID % 64, ID / 64); EDIT }",
        store,
        {
            store.replace("0.4", "0.403"): None,
            store.replace("0.4", "0.5"): "512 of 512 values",
            f"if (at.y == 0) {store}": "does not write 256 of 512 values in binding 0 (picture), first [1][0][0]",
        },
    )


def test_a_write_that_robustness_drops_is_harmless(judge):
    judge(
        SnapshotBuilder().buffer(X).buffer(0 * X[:100], X[:100]),
        BUFFERS + "void main() { EDIT y[ID] = x[ID]; }",
        "if (ID < 100)",
        {"": None},
        features=["robustBufferAccess2"],
    )


def test_a_list_that_atomics_append_to_may_be_in_any_order(judge):
    result = judge(
        SnapshotBuilder().buffer(np.zeros(1, "u4"), [64]).buffer(np.zeros(80, "u4"), [*np.roll(IDS, 9), *[0] * 16]),
        """layout(binding = 0) buffer Count { uint total; };
        layout(binding = 1) buffer List { uint found[]; };
        void main() { found[atomicAdd(total, 1)] = EDIT; }""",
        "ID",
        {"63 - ID": None, "ID / 2": "in binding 1 (found)"},
        groups=1,
    )
    assert result.self_check.varies


def test_atomics_excuse_another_order_only_where_they_decide_it(judge):
    builder = SnapshotBuilder().buffer(np.zeros(1, "u4"), [64]).buffer(0 * IDS, IDS).buffer(0 * IDS, IDS)
    judge(
        builder.buffer(np.zeros(64, "f4"), IDS),
        """layout(binding = 0) buffer Count { uint total; };
        layout(binding = 1) buffer List { uint found[]; };
        layout(binding = 2) buffer Plain { uint plain[]; };
        layout(binding = 3) buffer Sums { uint sums[]; };
        void claim(out uint place) { place = atomicAdd(total, 1); }
        void main() {
            uint place, old, a = ID, b = ID, c = ID;
            EDIT
            claim(place);
            found[place] = a;
            plain[ID] = b;
            do old = sums[ID];
            while (atomicCompSwap(sums[ID], old, floatBitsToUint(uintBitsToFloat(old) + c)) != old);
        }""",
        "",
        {"a = 63 - a;": None, "b = 63 - b;": "in binding 2 (plain)", "c = 63 - c;": "in binding 3 (sums)"},
        groups=1,
    )


def test_a_missing_half_of_a_word_that_is_set_by_swapping(judge):
    """As ncnn stores halves on a device without 16-bit storage."""
    halves = X[:64].astype("f2")
    judge(
        SnapshotBuilder().buffer(X).buffer(halves, halves),
        """layout(binding = 0) readonly buffer X { float x[]; };
        layout(binding = 1) buffer Y { uint y[]; };
        void main() {
            uint i = ID, old;
            EDIT
            vec2 pair;
            do {
                pair = unpackHalf2x16(old = atomicCompSwap(y[i / 2], 0, 0));
                pair[i % 2] = x[i];
            } while (atomicCompSwap(y[i / 2], old, packHalf2x16(pair)) != old);
        }""",
        "",
        {"i = 63 - i;": None, "if (i == 5) return;": "does not write 1 of 64 values in binding 1 (y), first y[2][1]"},
        groups=1,
    )


def test_the_spread_of_a_kernel_that_varies_sets_the_tolerance(judge):
    """The clock stands for the order of atomic additions, which a driver without a GPU keeps."""
    result = judge(
        SnapshotBuilder().buffer(X).buffer(0 * X, X),
        "#extension GL_ARB_shader_clock : require\n"
        + BUFFERS
        + """void main() {
            uint noise = ((clock2x32ARB().x ^ ID * 40503u) * 2654435761u) >> 22;
            y[ID] = x[ID] * (1 + noise * 2e-6) EDIT;
        }""",
        "",
        {"* 1.001": None, "* 1.2": "128 of 128 values"},
    )
    assert result.self_check.varies
    assert "vary from run to run by up to 0.00" in result.self_check.text


def test_other_workgroup_sizes_get_the_grid_that_does_the_same_work(compare, write, tmp_path):
    declarations = "layout(local_size_x_id = 0) in; layout(constant_id = 1) const float GAIN = 1;\n" + BUFFERS
    for body, groups in (
        ("y[ID] = GAIN * x[ID];", [2, 8, 1]),
        (
            "uint size = gl_WorkGroupSize.x, row = 64 * gl_WorkGroupID.x;"
            "for (uint i = ID % size; i < 64; i += size) y[row + i] = GAIN * x[row + i];",
            [2, 2, 2],
        ),
    ):
        values = {0: struct.pack("I", 64), 1: struct.pack("f", 4)}
        builder, source = SnapshotBuilder().buffer(X).buffer(0 * X, 4 * X), f"{declarations}void main() {{ {body} }}"
        snapshot = builder.save(tmp_path / "k.vksnap", source, 2, specialization=values)
        result = compare(snapshot, workgroups=[16, 128], seconds=0.001)
        assert [(each.groups[0], each.outputs_match) for each in result.variants] == [(each, True) for each in groups]
    edit = write("edit.comp", source.replace("GAIN = 1", "GAIN = 3"))
    result = compare(snapshot, edit, seconds=0.001)
    assert result.variants[1].outputs["y"].tolist() == (4 * X).tolist()
    assert "edit.comp gets the snapshot's value for GAIN, 4. --spec sets another." in result.warnings
    for options in ({"groups": 1}, {"constants": {"GAIN": 3}}):
        assert compare(snapshot, edit, seconds=0.001, **options).variants[1].verdict == "wrong"
    assert compare(snapshot, edit, groups=1, check=False, seconds=0.001).passed


def test_a_failed_self_check_and_warm_replays_are_reported(compare, write, tmp_path):
    source, builder = BUFFERS + "void main() { y[ID] = x[ID]; }", SnapshotBuilder().buffer(X).buffer(0 * X, 2 * X)
    result = compare(builder.save(tmp_path / "k.vksnap", source, 2), seconds=0.001)
    assert (result.passed, result.self_check.matches) == (False, False)
    assert "128 of 128 values in binding 1 (y), first y[0]: 2.0 against 1.0" in result.self_check.text
    snapshot = builder.save(tmp_path / "k.vksnap", source, 2, Origin(device=result.device, alone_ns=3600e9))
    result = compare(snapshot, write("edit.comp", source), seconds=0.001)
    assert (result.passed, result.program_ns) == (True, 3600e9)
    assert result.self_check.text in result.warnings
    assert any("took 3600 s in the program" in each and "--cold" in each for each in result.warnings)


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ("layout(binding = 5) buffer Z { float z; };", r"uses binding 5 \(z\), which is not bound"),
        ("layout(binding = 0) uniform Z { float z; };", "is a uniform buffer, and a storage buffer is bound"),
        ("layout(push_constant) uniform Z { float z; };", "reads 4 bytes of push constants, and there are 0"),
    ],
)
def test_an_edit_that_needs_other_inputs_is_refused(write, tmp_path, declaration, message):
    path = SnapshotBuilder().buffer(X).buffer(X).save(tmp_path / "k.vksnap", BUFFERS + "void main() { y[ID] = x[ID]; }")
    edit = write("edit.comp", declaration + "layout(binding = 1) buffer Y { float y[]; }; void main() { y[ID] = z; }")
    with pytest.raises(VkpulseError, match=f"edit.comp does not fit the snapshot: .*{message}"):
        make_snapshot_plan(open_snapshot(path), [edit], Settings())


def test_of_several_entry_points_an_edit_is_the_one_that_the_snapshots_function_is_named_after(write, tmp_path):
    """Slang calls every entry point main."""
    path = SnapshotBuilder().buffer(X).buffer(X, X).save(tmp_path / "k.vksnap", BUFFERS + "void main() { y[ID] = 1; }")
    snapshot = open_snapshot(path)
    code = b"blur".join(snapshot.dispatch.code.rsplit(b"main", 1))
    renamed = replace(snapshot, dispatch=structs.replace(snapshot.dispatch, code=code))
    kernel = "[numthreads(64, 1, 1)] void {}(uint3 id: SV_DispatchThreadID) {{ y[id.x] = 1; }}\n"
    source = "RWStructuredBuffer<float> y : register(u1);\n" + kernel.format("tint") + kernel.format("blur")
    plan = make_snapshot_plan(renamed, [write("both.hlsl", source)], Settings())
    assert [each.variant.name for each in plan.programs[1:]] == ["blur"]
