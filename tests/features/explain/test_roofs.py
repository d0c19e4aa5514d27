"""The sweep, on a model of a GPU whose rates are known, and the cache of its results."""

import math

import pytest

from vkpulse.features.explain import roof_shaders
from vkpulse.features.explain.hardware import Hardware, MatrixShape
from vkpulse.features.explain.roofs import Sweep, cached_roofs
from vkpulse.spirv.validation import validate
from vkpulse.substitution.substitutes import NVIDIA, Abilities

ABILITIES = Abilities(api_version=1 << 22 | 3 << 12, subgroup_size=32, vendor_id=NVIDIA)
GPU = Hardware(
    "A GPU", "discrete", "one", ABILITIES, 32, 32, 1024, 49152, 1 << 32, True, True, (MatrixShape(16, 16, 16, 32),)
)
RATE, LAUNCH_NS, FILLING = 1e12, 2300, 4096


class Model:
    """Does RATE of whatever a shader counts each second, if it has FILLING invocations."""

    def __init__(self, amounts, rate=RATE):
        self.amounts, self.rate, self.dispatches, self.submits = amounts, rate, [], []

    def add(self, dispatch):
        self.dispatches.append(dispatch)
        return len(self.dispatches) - 1

    def run(self, turns):
        dispatch = self.dispatches[turns[0].variant]
        invocations = max(math.prod((*dispatch.groups, *dispatch.workgroup_size)), FILLING)
        time = LAUNCH_NS + 1e9 * self.amounts[dispatch.code] * invocations / self.rate
        self.submits.append(time * turns[0].batch)
        return [time]


def sweep(hardware, rate):
    amounts, finish = {}, roof_shaders._Builder.finish

    def noted(*arguments):
        shader = finish(*arguments)
        amounts[shader.code] = shader.amount if shader.amount > 1 else 0
        return shader

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(roof_shaders._Builder, "finish", noted)
        model = Model(amounts, rate)
        return Sweep(hardware).measure(model), model


@pytest.fixture(scope="module")
def swept():
    return sweep(GPU, RATE)


def test_the_sweep_finds_the_models_rates(swept):
    roofs, _ = swept
    rates = [roofs.bytes_per_second, roofs.shared_bytes_per_second, *dict(roofs.by_footprint).values()]
    assert [*rates, *roofs.operations_per_second.values()] == pytest.approx([RATE] * 18)
    assert (roofs.launch_ns, roofs.filling_invocations) == (LAUNCH_NS, 4100)


def test_the_shaders_for_a_gpu_are_valid_and_their_grids_fit_any_device(swept):
    _, model = swept
    for code in model.amounts:
        validate(code, "a roof's shader")
    assert max(side for each in model.dispatches for side in each.groups) <= 65535


def test_no_submit_comes_near_a_slow_gpus_watchdog():
    roofs, model = sweep(Hardware("A small GPU", "integrated", "two", ABILITIES, 16, 16, 256), 2e9)
    assert roofs.bytes_per_second == pytest.approx(2e9)
    assert max(model.submits) < 1e8  # by the model's clock


def test_roofs_are_kept_for_each_device_and_a_damaged_file_is_replaced(swept, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    measured = []

    def times_measured(hardware=GPU, **options):
        assert cached_roofs(hardware, lambda: measured.append(1) or swept[0], **options) == swept[0]
        return len(measured)

    assert [times_measured(), times_measured(), times_measured(again=True)] == [1, 1, 2]
    (file,) = (tmp_path / "vkpulse").iterdir()
    for number, damage in enumerate((b"\xff", b"{}", file.read_bytes().replace(b":4100", b":0")), 3):
        file.write_bytes(damage)
        assert [times_measured(), times_measured()] == [number, number]
    assert times_measured(Hardware("A GPU", "discrete", "another driver", ABILITIES, 32, 32)) == 6
    monkeypatch.setenv("XDG_CACHE_HOME", str(file))  # nothing can be written there
    assert times_measured() == 7
