"""The loader finds the layer without the launcher, loads it only when asked to, and loads it once."""

import json
import shlex

import pytest

from cli.shell import ONE_DISPATCH, ONE_DISPATCH_LINE, error_line
from vkpulse.target.environment import layer_folder

SWITCHES = {
    "VKPULSE": {"VKPULSE": "1"},
    "VK_INSTANCE_LAYERS": {"VK_INSTANCE_LAYERS": "VK_LAYER_VKPULSE_profiler"},
    "both": {"VKPULSE": "1", "VK_INSTANCE_LAYERS": "VK_LAYER_VKPULSE_profiler"},
}


def run_after(shell, preparation, variables):
    vkpulse = shlex.join(shell.vkpulse_command)
    first = f'eval "$({vkpulse} env)"' if preparation == "env" else f"{vkpulse} install"
    result = shell.run("sh", "-ec", f"{first}; {ONE_DISPATCH_LINE}", env=variables | {"VKPULSE_OUTPUT": "t.vkp"})
    assert result.returncode == 0, result.stderr
    return [shell.dispatches(trace) for trace in shell.folder.glob("t*.vkp*")]


@pytest.mark.usefixtures("any_loader")
@pytest.mark.parametrize("preparation", ["env", "install"])
class TestWithoutTheLauncher:
    @pytest.mark.parametrize("switch", SWITCHES)
    def test_switch_loads_the_layer_once(self, shell, preparation, switch):
        assert run_after(shell, preparation, SWITCHES[switch]) == [1]

    def test_layer_stays_off_without_a_switch(self, shell, preparation):
        assert run_after(shell, preparation, {}) == []


@pytest.mark.usefixtures("any_loader")
def test_env_works_beside_the_users_own_layer_path(shell):
    assert run_after(shell, "env", SWITCHES["VK_INSTANCE_LAYERS"] | {"VK_LAYER_PATH": "tmp"}) == [1]


def test_env_quotes_values_and_is_idempotent(shell):
    evaluate = f'eval "$({shlex.join(shell.vkpulse_command)} env)"'
    script = f"{evaluate}; {evaluate}; printenv XDG_CONFIG_DIRS"
    ours, *others = shell.run("sh", "-c", script, env={"XDG_CONFIG_DIRS": "/it's a $path"}).stdout.split(":")
    assert ours.endswith("vkpulse/layer")
    assert others == ["/it's a $path\n"]


def test_env_keeps_the_default_search_path(shell):
    assert shell.vkpulse("env").stdout.splitlines()[0].rstrip("'").endswith(":/etc/xdg")


@pytest.mark.usefixtures("any_loader")
@pytest.mark.parametrize(
    "variables",
    [
        {},
        SWITCHES["VK_INSTANCE_LAYERS"],
        {"VKPULSE_DISABLE": "1"},
        {"VK_LOADER_LAYERS_DISABLE": "~implicit~"},
        {"VK_LOADER_LAYERS_DISABLE": "~all~"},
        {"VK_LAYER_PATH": "tmp", "VK_IMPLICIT_LAYER_PATH": "tmp"},
    ],
    ids=lambda variables: " ".join(map("=".join, variables.items())) or "plain",
)
def test_run_loads_the_layer_once_after_install_whatever_else_is_set(shell, variables):
    shell.vkpulse("install")
    shell.vkpulse("run", "-o", "t.vkp", "--", *ONE_DISPATCH, env=variables)
    assert shell.dispatches("t.vkp") == 1


@pytest.mark.usefixtures("any_loader")
def test_run_is_not_misled_by_a_stale_install(shell):
    shell.vkpulse("install")
    for path in shell.folder.rglob("VkLayer_vkpulse.json"):
        manifest = json.loads(path.read_text())
        manifest["layer"]["library_path"] = "/gone/libVkLayer_vkpulse.so"
        path.write_text(json.dumps(manifest))
    shell.vkpulse("run", "-o", "t.vkp", "--", *ONE_DISPATCH)
    assert shell.dispatches("t.vkp") == 1


def test_remove_deletes_our_manifests_and_no_others(shell):
    data = {"XDG_DATA_HOME": str(shell.folder / "data")}
    shell.vkpulse("install", env=data)
    count = 3 if (layer_folder() / "i686").exists() else 2
    assert len(list(shell.folder.glob("data/vulkan/*/*"))) == count
    other = shell.folder / "data/vulkan/implicit_layer.d/other.json"
    other.touch()
    assert shell.vkpulse("install", "--remove", env=data).stdout.count("Removed") == count
    assert list(shell.folder.glob("data/vulkan/*/*")) == [other]
    again = shell.vkpulse("install", "--remove", env=data)
    assert (again.returncode, again.stdout) == (0, "Nothing was installed.\n")


def test_install_that_cannot_write_names_the_alternative(shell):
    (shell.folder / ".local").touch()
    assert "vkpulse env" in error_line(shell.vkpulse("install"))


def test_install_without_a_home(shell):
    del shell.environment["HOME"]
    assert "HOME" in error_line(shell.vkpulse("install"))
