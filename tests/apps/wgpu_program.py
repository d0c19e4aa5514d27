"""wgpu: nine dispatches, the last of them indirect, and one draw, in three submits. Prints a checksum."""

import hashlib
import struct

import wgpu
from wgpu.backends.wgpu_native.extras import set_instance_extras

CELLS = 8192
SIDE = 64
SOURCE = """
@group(0) @binding(0) var<storage, read_write> cells: array<u32>;
@group(0) @binding(1) var<storage, read_write> grid: array<u32, 3>;

@compute @workgroup_size(32)
fn stir(@builtin(global_invocation_id) id: vec3u) {
    var cell = cells[id.x] + id.x;
    for (var round = 0u; round < 50u; round++) { cell = (cell ^ (cell >> 13u)) * 2246822519u; }
    cells[id.x] = cell;
}

@compute @workgroup_size(1)
fn choose_grid() { grid = array(arrayLength(&cells) / 128u, 1u, 1u); }

@vertex
fn corner(@builtin(vertex_index) index: u32) -> @builtin(position) vec4f {
    var corners = array(vec2f(-1, -1), vec2f(1, -1), vec2f(0, 1));
    return vec4f(corners[index], 0, 1);
}

@fragment
fn green() -> @location(0) vec4f { return vec4f(0, 1, 0, 1); }
"""


def main():
    # With no flags, wgpu adds no dispatch of its own to check indirect arguments.
    set_instance_extras(backends=["Vulkan"], flags=[])
    device = wgpu.gpu.request_adapter_sync().request_device_sync()
    shader = device.create_shader_module(code=SOURCE)
    cells = device.create_buffer_with_data(data=bytes(CELLS * 4), usage="STORAGE|COPY_SRC")
    grid = device.create_buffer(size=struct.calcsize("3I"), usage="STORAGE|INDIRECT")
    picture = device.create_texture(size=(SIDE, SIDE, 1), format="rgba8unorm", usage="RENDER_ATTACHMENT|COPY_SRC")

    encoder = device.create_command_encoder()
    record_compute(device, encoder, shader, cells, grid)
    record_triangle(device, encoder, shader, picture)
    device.queue.submit([encoder.finish()])

    numbers = device.queue.read_buffer(cells)
    pixels = device.queue.read_texture({"texture": picture}, {"bytes_per_row": SIDE * 4}, picture.size)
    assert any(numbers)
    assert b"\0\xff\0\xff" in bytes(pixels)
    print(hashlib.sha256(bytes(numbers) + bytes(pixels)).hexdigest())


def record_compute(device, encoder, shader, cells, grid):
    def prepare(entry_point, *buffers):
        pipeline = device.create_compute_pipeline(layout="auto", compute={"module": shader, "entry_point": entry_point})
        entries = [{"binding": binding, "resource": {"buffer": buffer}} for binding, buffer in enumerate(buffers)]
        group = device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)

        def use():
            compute.set_pipeline(pipeline)
            compute.set_bind_group(0, group)

        return use

    use_stir, use_choose_grid = prepare("stir", cells), prepare("choose_grid", cells, grid)
    compute = encoder.begin_compute_pass()
    use_choose_grid()
    compute.dispatch_workgroups(1)
    use_stir()
    for _ in range(7):
        compute.dispatch_workgroups(CELLS // 32)
    compute.dispatch_workgroups_indirect(grid, 0)
    compute.end()


def record_triangle(device, encoder, shader, picture):
    pipeline = device.create_render_pipeline(
        layout="auto",
        vertex={"module": shader, "entry_point": "corner"},
        fragment={"module": shader, "entry_point": "green", "targets": [{"format": picture.format}]},
    )
    target = {"view": picture.create_view(), "load_op": "clear", "store_op": "store", "clear_value": (0, 0, 0, 0)}
    render = encoder.begin_render_pass(color_attachments=[target])
    render.set_pipeline(pipeline)
    render.draw(3)
    render.end()


if __name__ == "__main__":
    main()
