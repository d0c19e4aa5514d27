"""A dispatch's description is all that it takes to run it."""

import sys

import msgspec

from cli.shell import Shell
from vkpulse.features.bench.planning import make_plan
from vkpulse.features.bench.settings import Settings
from vkpulse.features.bench.variants import make_variants

REPLAY = """import sys, msgspec, numpy
from vkpulse.gpu.description import Dispatch
from vkpulse.gpu.instance import Instance
from vkpulse.gpu.replay import Replayer, device_for

dispatch = msgspec.json.decode(open("dispatch.json").read(), type=Dispatch)
instance = Instance("test", newest=True)
with device_for([dispatch], instance, instance.find_device(None), robust=False) as device:
    replayer = Replayer(device, [dispatch], lambda each: numpy.arange(each.size // 4, dtype="u4").view("u1"))
    [output] = replayer.run_once(0).values()
print(*output.view("u4"))
"""


def test_a_dispatch_runs_from_its_json_in_another_process(write, tmp_path):
    shader = write(
        "a.comp",
        """layout(binding = 0, r32ui) uniform readonly uimage2D picture;
        layout(set = 1, binding = 2) buffer Data { uint v[]; };
        layout(push_constant) uniform Push { uint scale; };
        layout(constant_id = 7) const uint BIAS = 0;
        void main() { v[ID] += imageLoad(picture, ivec2(ID, 0)).x * scale + BIAS; }""",
    )
    settings = Settings(groups=2, values={"scale": 10}, constants={"BIAS": 5})
    [program] = make_plan(make_variants([shader], settings), settings).programs
    (tmp_path / "dispatch.json").write_bytes(msgspec.json.encode(program.dispatch))
    result = Shell(tmp_path).run(sys.executable, "-c", REPLAY)
    assert result.stdout.split() == [str(11 * n + 5) for n in range(128)], result.stderr
