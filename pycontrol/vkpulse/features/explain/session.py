"""The way in, for the command and for Python."""

import os
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from vkpulse.errors import VkpulseError
from vkpulse.features.bench.session import Session
from vkpulse.features.bench.settings import Settings, usage
from vkpulse.text import duration

if TYPE_CHECKING:
    from vkpulse.features.bench.plan import Plan
    from vkpulse.features.explain.investigation import Request
    from vkpulse.features.explain.results import Explanation, Source
    from vkpulse.gpu.description import Dispatch, Reading
    from vkpulse.gpu.snapshot import Snapshot

DEFAULT_TIMEOUT = 300.0  # lavapipe can take minutes to compile a large kernel with probes

_WARMER = 1.25
# Of bench's settings, those that say how to compile a shader and what to give it.
_INPUTS = (
    *("entry", "defines", "constants", "workgroups", "groups", "invocations", "buffers", "images", "values", "seed"),
    *("language", "includes", "target", "optimize", "compiler", "flags"),
)


class Explainer(Session):
    """Keeps a driver loaded for several explanations. `Session` describes the arguments."""

    _worker = "vkpulse.features.explain.worker"

    def __init__(
        self, device: str | int | None = None, *, timeout: float = DEFAULT_TIMEOUT, robust: bool = False
    ) -> None:
        super().__init__(device, timeout=timeout, robust=robust)

    def explain(
        self,
        subject: "str | os.PathLike[str] | Snapshot",
        edit: str | os.PathLike[str] | None = None,
        *,
        cold: bool = False,
        measure_roofs: bool = False,
        shared: bool = False,
        **inputs: Any,
    ) -> "Explanation":
        """`subject` is a snapshot or its file, or a shader with bench's `inputs`. An `edit` runs on the snapshot.

        `shared` says that other work may be using the GPU, so that roofs measured now are not kept.
        """
        for name in inputs.keys() - set(_INPUTS):
            raise usage(f"explain has no option '{name}'. It has: cold, measure_roofs, {', '.join(_INPUTS)}.")
        self._started()  # it loads the driver while the shader compiles
        # Only now, so that both processes import NumPy at the same time.
        from vkpulse.features.explain.investigation import Request
        from vkpulse.features.explain.text import summary

        plan = _load(subject, edit, inputs, self._timeout)
        dispatch, source, notes = _with_lines(plan.programs[-1].dispatch, is_lifted=bool(plan.snapshot) and not edit)
        cold |= plan.cold
        request = Request(dispatch, plan, source, cold, measure_roofs, shared)
        found = self._with_counters(self._call("explain_dispatch", request), request)
        notes += plan.warnings
        if not plan.snapshot:
            notes.append("The inputs are made up. For a program's own, explain a snapshot.")
        elif len(plan.programs) > 1:
            notes.append("Its outputs were not checked: 'vkpulse bench' tells whether an edit is right.")
        elif (alone := plan.snapshot.origin.alone_ns) and plan.snapshot.origin.device == found.device:
            notes.append(in_program(alone, found))
        return replace(found, summary=summary(found), notes=[*notes, *found.notes])

    def _with_counters(self, found: "Explanation", request: "Request") -> "Explanation":
        """Whatever goes wrong with them, the rest stands."""
        try:
            answer: tuple[list[Reading], list[str]] | str = self._call("read_hardware_counters", request)
        except VkpulseError as error:
            answer = str(error)
        if isinstance(answer, str):
            return replace(found, notes=[*found.notes, f"No hardware counters: {answer}"])
        readings, notes = answer
        values, units = {each.name: each.value for each in readings}, {each.name: each.unit for each in readings}
        return replace(found, counters=values, counter_units=units, notes=[*found.notes, *notes])


def in_program(alone_ns: float, found: "Explanation") -> str:
    """A replay that takes another time than the program did may have another limit too."""
    from vkpulse.gpu.snapshot import MUCH_SLOWER

    remark = ""
    if alone_ns > _WARMER * found.median_ns and not found.cold:
        remark = " The GPU's clock may have been low there, or its data out of the caches: try --cold."
    elif found.median_ns > MUCH_SLOWER * alone_ns:
        cause = "Its data may have been cached there" if found.cold else "The GPU may be busy, or its clock low"
        remark = f" {cause}, so the replay's limit may not be the program's."
    return f"In its program it took {duration(alone_ns)}.{'' if found.on_cpu else remark}"


def explain(
    subject: "str | os.PathLike[str] | Snapshot",
    edit: str | os.PathLike[str] | None = None,
    *,
    device: str | int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    robust: bool = False,
    **options: Any,
) -> "Explanation":
    """One explanation: see `Explainer` and `Explainer.explain`."""
    with Explainer(device, timeout=timeout, robust=robust) as session:
        return session.explain(subject, edit, **options)


def _load(
    subject: "str | os.PathLike[str] | Snapshot",
    edit: str | os.PathLike[str] | None,
    inputs: dict[str, Any],
    timeout: float,
) -> "Plan":
    """Its last program is the one to explain."""
    from vkpulse.features.bench.planning import make_plan
    from vkpulse.features.bench.snapshot_plan import make_snapshot_plan
    from vkpulse.features.bench.variants import make_variants
    from vkpulse.gpu.snapshot import Snapshot, is_snapshot, open_snapshot

    settings = Settings(**inputs, debug=True)
    if isinstance(subject, Snapshot) or is_snapshot(subject):
        snapshot = subject if isinstance(subject, Snapshot) else open_snapshot(subject)
        plan = make_snapshot_plan(snapshot, [edit] if edit else [], settings, timeout)
    elif edit:
        raise usage("explain takes one shader. Only a snapshot can be followed by an edit of it.")
    else:
        plan = make_plan(make_variants([subject], settings, timeout), settings)
    if len(names := [each.variant.name for each in plan.programs[bool(plan.snapshot) :]]) > 1:
        raise usage(
            f"explain takes one kernel, and this makes {len(names)}: {', '.join(names[:2])}"
            f"{' and more' * (len(names) > 2)}. Pick one with --entry, and give each option one value."
        )
    return plan


def _with_lines(dispatch: "Dispatch", *, is_lifted: bool) -> "tuple[Dispatch, Source, list[str]]":
    from vkpulse.features.explain.decompiled import with_decompiled_lines
    from vkpulse.features.explain.next_steps import GLSL_NAME
    from vkpulse.features.lines.probes.shader import read_shader
    from vkpulse.spirv.constants import with_defaults
    from vkpulse.spirv.validation import validate

    if read_shader(dispatch.code, dispatch.entry_point, lambda _: None).source.locations:
        return dispatch, "source", []
    try:
        code = with_decompiled_lines(
            with_defaults(dispatch.code, dispatch.specialization), dispatch.entry_point, GLSL_NAME
        )
        validate(code, "the shader with the lines of its GLSL")
    except VkpulseError as error:
        return dispatch, "disassembly", [f"There are no lines of GLSL to show: {error}"]
    shown = "'vkpulse export' makes of its snapshot" if is_lifted else "spirv-cross makes of it, which --all shows"
    note = f"The shader has no source. Lines are those of the GLSL that {shown}."
    return replace(dispatch, code=code), "decompiled", [note]
