"""The pipeline that is made around a lone shader."""

import os
from dataclasses import replace

import pytest

from cli.shell import Shell, error_line
from support.drivers import VALIDATION_LAYER
from support.slow_shaders import SHADERS
from vkpulse.children.running import Limits
from vkpulse.features.compile.driver import Driver
from vkpulse.features.compile.planning import plan_pipeline
from vkpulse.shaders import Options, compile_shader, read_source


def plan_of(path, **options):
    return plan_pipeline(compile_shader(read_source(path), Options(**options)).code, None, {})


@pytest.fixture
def on_driver(driver, monkeypatch):
    for name, value in driver.variables.items():
        monkeypatch.setenv(name, value)
    return driver


@pytest.mark.parametrize("stage", ["comp", "vert", "frag"])
def test_every_stage_compiles_with_valid_use_of_vulkan(on_driver, stage, tmp_path, monkeypatch):
    if not on_driver.has_validation:
        pytest.skip("this driver has no validation layer")
    log, settings = tmp_path / "log", tmp_path / "vk_layer_settings.txt"
    settings.write_text(
        f"khronos_validation.log_filename = {log}\nkhronos_validation.report_flags = error\n"
        "khronos_validation.debug_action = VK_DBG_LAYER_ACTION_LOG_MSG\n"
    )
    monkeypatch.setenv("VK_LAYER_SETTINGS_PATH", os.fspath(settings))
    monkeypatch.setenv("VK_INSTANCE_LAYERS", VALIDATION_LAYER)
    monkeypatch.setenv("VK_LAYER_PATH", os.fspath(on_driver.prefix / "share/vulkan/explicit_layer.d"))
    compiled = Driver().compile(plan_of(SHADERS / f"endless.{stage}"), Limits())
    assert compiled.outcome.done, compiled.outcome.message
    assert 0 < compiled.lazy_ns < compiled.outcome.ns
    assert log.read_text() == ""


@pytest.mark.parametrize("stage", ["comp", "vert", "frag"])
def test_the_shader_never_runs(on_driver, stage, tmp_path):
    """On the CPU, its store through a null pointer would crash the driver."""
    (path := tmp_path / f"wild.{stage}").write_text("""#version 450
        #extension GL_EXT_buffer_reference : require
        layout(buffer_reference) buffer Word { uint value; };
        layout(push_constant) uniform Pushed { Word word; };
        void main() { word.value = 1; }""")
    assert Driver().compile(plan_of(path), Limits()).outcome.done


@pytest.mark.parametrize("stage", ["comp", "vert", "frag"])
def test_lavapipes_compile_at_first_use_is_counted(on_driver, stage, tmp_path):
    (path := tmp_path / f"slow.{stage}").write_text("""#version 450
        #extension GL_EXT_control_flow_attributes : require
        layout(binding = 0) buffer Data { vec4 v[]; };
        void main() { [[unroll]] for (int i = 0; i < 600; ++i) v[i] = sin(v[int(v[i].x)]); }""")
    # Making the pipeline takes a fraction of this limit, and the first use many times as much.
    compiled = Driver().compile(plan_of(path), Limits(1.5))
    if "llvmpipe" not in compiled.device:
        pytest.skip("only lavapipe is known to be this slow")
    assert compiled.outcome.ending == "timed_out"


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("a.vert", "layout(location = 0) in float x; layout(location = 3) out float y; void main() { y = sin(x);"
         " gl_Position = vec4(x); }"),
        ("a.frag", "layout(location = 3) in float x; layout(location = 1) out float y; void main() { y = sin(x); }"),
    ],
)  # fmt: skip
def test_work_for_a_varying_is_not_optimised_away(tmp_path, file, text):
    (tmp_path / file).write_text(f"#version 450\n{text}")
    (executable,) = (
        Driver("navi21").compile(replace(plan_of(tmp_path / file), capture="assembly"), Limits()).executables
    )
    assert "v_sin_f32" in executable.representations[-1].text


def test_resources_that_share_a_binding_get_their_own(tmp_path):
    (path := tmp_path / "clash.comp").write_text("""#version 450
        layout(binding = 0) buffer Out { vec4 result; };
        layout(binding = 0) uniform sampler2D picture;
        void main() { result = textureLod(picture, result.xy, 0); }""")
    plan = plan_of(path)
    assert [binding.number for binding in plan_pipeline(plan.code, None, {}).bindings] == [0, 1]
    assert Driver().compile(plan, Limits()).outcome.done


def test_a_shader_that_the_device_lacks_an_extension_for_fails_before_the_driver(tmp_path):
    (tmp_path / "rate.frag").write_text("""#version 450
        #extension GL_EXT_fragment_shading_rate : require
        layout(location = 0) out vec4 colour;
        void main() { colour = vec4(gl_ShadingRateEXT); }""")
    result = Shell(tmp_path).vkpulse("compile", "rate.frag", "--amd", "polaris10", "--json")
    assert "lacks VK_KHR_fragment_shading_rate (for SPIR-V's FragmentShadingRateKHR)." in error_line(result)
    assert Driver("navi21").compile(plan_of(tmp_path / "rate.frag"), Limits()).outcome.done


def test_constants_that_share_an_id_get_one_value(tmp_path):
    (path := tmp_path / "lanes.comp").write_text("""#version 450
        layout(constant_id = 0) const uint LANES = 64;
        layout(local_size_x_id = 0) in;
        layout(binding = 0) buffer Out { uint y[]; };
        void main() { y[gl_LocalInvocationID.x] = LANES; }""")
    assert plan_of(path).specialization == {0: (64).to_bytes(4, "little")}
