"""One folder for each feature, and the list of those that add to a report.

Such a feature has a module `report` with three functions. What they get depends on its scope:

    "run"      analyse(analysed, kernels, narrowed)    `kernels` are those listed; `narrowed`, by --kernel or --label
    "device"   analyse(analysed, gpu)                  for each GPU, by its row in the trace
    "kernel"   analyse(analysed, kernel)               for each kernel; a VkpulseError says why it has no result

    show(page, result, detailed)    for terminal and HTML; `detailed` for one kernel. Of kernels: [(kernel, result)].
    json_keys(result)               a struct, whose fields join those of the report, the device or the kernel
    advise(result)                  optional: a list of `Advice`, which the report ranks with its own

On the one-screen report `page.full` is false, and `show` keeps to the feature's answer.

`analyse` returns None where it has nothing to say. Results are kept in `features` of the report, device or kernel.
"""

from collections.abc import Callable, Mapping
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:  # verbs import this package before they start their program, and NumPy has to wait
    from vkpulse.trace.tables import Trace

Scope = Literal["run", "device", "kernel"]


class Feature(NamedTuple):
    name: str  # of its folder
    scope: Scope
    has_data: Callable[["Trace"], object]  # otherwise it is not even imported
    leads: bool = False  # it is shown before the tables of a device, and not after them
    empty_json: Mapping[str, object] = {}  # its keys where it has no result
    title: str = ""  # of its box in HTML, if not its name

    @property
    def module(self) -> ModuleType:
        return import_module(f"{__name__}.{self.name}.report")


def _has_trials(role: str) -> Callable[["Trace"], bool]:
    return lambda trace: any(trial.substitute.role == role for kernel in trace.kernels for trial in kernel.trials)


def _has_edits(trace: "Trace") -> bool:
    return any(kernel.checks for kernel in trace.kernels) or _has_trials("replacement")(trace)


FEATURES = (
    Feature(
        "frames",
        "run",
        lambda trace: trace.frames or trace.geometry,
        leads=True,
        empty_json={"frames": None, "geometry": None},
    ),
    Feature("replace", "kernel", _has_edits, leads=True, empty_json={"replacements": []}),
    Feature("lines", "kernel", _has_trials("probes"), leads=True, empty_json={"functions": [], "lines": []}),
    Feature(
        "barriers",
        "run",
        lambda trace: "SyncEvent" in trace.records,
        leads=True,
        empty_json={"dependencies": None},
        title="Barrier check",
    ),
    Feature("counters", "device", lambda trace: "CounterSamples" in trace.records, title="Hardware counters"),
    Feature("sensors", "device", lambda trace: trace.sensors, title="Memory and sensors"),
    Feature(
        "registers",
        "kernel",
        lambda trace: any(kernel.executables for kernel in trace.kernels),
        empty_json={"statistics": {}, "executables": [], "compiled_for": None},
    ),
)
