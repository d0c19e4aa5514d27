"""Why a running program is not visible to a controller."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from vkpulse.features.doctor.installation import Check, Verdict
from vkpulse.target import discovery
from vkpulse.target.endpoints import is_loopback, tcp_address
from vkpulse.target.environment import DRIVER_VARIABLES, LAYER_NAME, LIBRARY_NAME
from vkpulse.text import as_text

_RESTART = "Start it again with VKPULSE=1, after 'vkpulse install' or with the variables that 'vkpulse env' prints."


def check_process(pid: int) -> Iterator[Check]:
    """Ends with the first thing that is wrong."""
    try:
        environment = discovery.environment_of(pid)
        mapped = as_text(Path(f"/proc/{pid}/maps").read_bytes())
    except (FileNotFoundError, ProcessLookupError):
        yield Check(Verdict.FAIL, "process", f"There is no running process {pid}.", "Look its id up with 'pgrep NAME'.")
        return
    except PermissionError:
        finding = f"Process {pid} is another user's or has privileges, and sockets are private to their user."
        yield Check(Verdict.FAIL, "process", finding, "Run vkpulse as that user, or as root.")
        return
    yield Check(Verdict.OK, "process", " ".join(discovery.command_of(pid)))
    if LIBRARY_NAME not in mapped:
        yield Check(Verdict.FAIL, "layer", *_why_no_layer(environment, mapped))
        return
    yield Check(Verdict.OK, "layer", "Loaded.")
    if endpoint := discovery.endpoint_of(pid):
        yield _check_endpoint(pid, endpoint, environment)
    elif discovery.listens_on_request(pid):
        finding = "It has a seccomp filter of its own, so the layer opens no socket unasked."
        yield Check(Verdict.NOTE, "endpoint", finding, f"If the filter allows sockets, use '--connect {pid}'.")
    else:
        yield Check(Verdict.FAIL, "endpoint", *_why_no_endpoint(pid, environment, mapped))


def _why_no_layer(environment: Mapping[str, str], mapped: str) -> tuple[str, str]:
    if environment.get("VKPULSE") != "1" and LAYER_NAME not in environment.get("VK_INSTANCE_LAYERS", ""):
        return "It was started without VKPULSE=1, and a layer cannot be added later.", _RESTART
    for variable in ("VKPULSE_DISABLE", "VK_LOADER_LAYERS_DISABLE"):
        if environment.get(variable):
            return f"It was started with {variable}, which keeps the layer out.", "Start it again without."
    if "libvulkan.so" not in mapped:
        if bypass := next((name for name in DRIVER_VARIABLES if environment.get(name)), None):
            finding = f"It has not loaded the Vulkan loader. With {bypass} set, some programs bypass it."
            return finding, "If it does use Vulkan, start it again without that variable."
        return "It has not loaded the Vulkan loader.", "It may not use Vulkan yet, or leave that to a child process."
    return "It has made no Vulkan instance yet, or the loader did not find the layer's manifest.", _RESTART


def _why_no_endpoint(pid: int, environment: Mapping[str, str], mapped: str) -> tuple[str, str]:
    listen = environment.get("VKPULSE_LISTEN", "")
    address = tcp_address(listen)
    if listen == "off":
        return "It was started with VKPULSE_LISTEN=off.", "Start it again without."
    if hindrance := discovery.hindrance_of(pid):
        return hindrance
    if discovery.thread_named(pid, discovery.LINK_THREAD):
        return (
            "Its socket was deleted, or is out of reach from here.",
            "Start it again, with VKPULSE_LISTEN if need be.",
        )
    if not discovery.thread_named(pid, discovery.POLLING_THREAD):
        return (
            "The layer has no thread: the program has no Vulkan instance now, or made it after sandboxing itself.",
            "Try again while it uses Vulkan, or profile it with 'vkpulse run'.",
        )
    if "libzmq" not in mapped:
        return "The layer found no libzmq.", "Install libzmq5 or set VKPULSE_LIBZMQ, and start it again."
    if address and not is_loopback(address[0]) and not environment.get("VKPULSE_KEYS"):
        return f"The layer refused to listen on {listen} without keys.", "Run 'vkpulse keys', and set VKPULSE_KEYS."
    return (
        f"The layer could not listen on {listen or 'its default socket'}.",
        "The program's standard error has a line from vkpulse with the cause.",
    )


def _check_endpoint(pid: int, endpoint: str, environment: Mapping[str, str]) -> Check:
    if tcp_address(endpoint):
        if Path(f"/proc/{pid}/ns/net").readlink() != Path(f"/proc/{os.getpid()}/ns/net").readlink():
            finding = f"It listens on {environment['VKPULSE_LISTEN']}, in a network of its own."
            return Check(Verdict.NOTE, "endpoint", finding, "Connect to the container's address or published port.")
        if environment.get("VKPULSE_KEYS"):
            return Check(Verdict.OK, "endpoint", f"{endpoint}, for controllers with keys")
    if not discovery.thread_named(pid, discovery.LINK_THREAD):
        finding = f"It has {endpoint}, but no Vulkan instance now."
        return Check(Verdict.NOTE, "endpoint", finding, "A controller gets an answer once it makes one.")
    if discovery.status_of(pid, "State")[:1] in (["T"], ["t"]):
        return Check(Verdict.FAIL, "endpoint", f"It has {endpoint}, but is stopped.", f"Run 'kill -CONT {pid}'.")
    return Check(Verdict.OK, "endpoint", endpoint)
