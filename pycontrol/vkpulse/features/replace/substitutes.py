"""The substitutes of --replace."""

from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from dataclasses import replace
from pathlib import Path

from vkpulse.children.running import child_pool
from vkpulse.errors import VkpulseError
from vkpulse.features.bench.session import DEFAULT_TIMEOUT
from vkpulse.features.bench.settings import Settings
from vkpulse.features.replace.output_copies import writing_to_copies
from vkpulse.shaders import Compiled, Options, Source, compile_shader, read_source, target_of
from vkpulse.shaders.commands import OLDEST_TARGETS
from vkpulse.shaders.entries import entry_points, stage_named
from vkpulse.spirv.binary import newest_spirv
from vkpulse.spirv.constants import inherit_defaults, with_literal_size
from vkpulse.spirv.fit import misfits
from vkpulse.spirv.summary import summarise
from vkpulse.spirv.validation import is_valid, validate
from vkpulse.substitution.substitutes import Device, Substitute, shader_of
from vkpulse.trace.tables import Kernel

# For each of VkSubgroupFeatureFlagBits, from the lowest. They need no feature, so an edit may start to use them.
_SUBGROUP_CAPABILITIES = ("", "Vote", "Arithmetic", "Ballot", "Shuffle", "ShuffleRelative", "Clustered", "Quad")


class Replacing:
    """To be timed, the original is built again too, so that both sides pay alike. `applies` is --apply."""

    trials_per_grid = 2000

    def __init__(
        self,
        path: Path,
        options: Options,
        language: str | None = None,
        notify: Callable[[str], object] = lambda _: None,
        *,
        applies: bool = False,
        tolerance: float | None = None,
        timeout: float = DEFAULT_TIMEOUT,
    ) -> None:
        """Compiles for every version of Vulkan: an error must show before the program starts and reveals its own."""
        Settings(tolerance=tolerance)  # refuses a bad one
        self.applies, self.tolerance, self.timeout = applies, tolerance, timeout
        self.turns = 1 if applies else 2
        self._path, self._notify = path, notify
        self._edits: dict[Hashable, Substitute] = {}
        source = read_source(path, language)
        self._stage = stage_named(options.stage) if options.stage else _stage_of(source, options.entry)
        with child_pool(len(OLDEST_TARGETS)) as (pool, watch):
            self._compiled: dict[str, Future[Compiled]] = {
                target: pool.submit(
                    compile_shader, source, replace(options, target=target, stage=self._stage), watch=watch
                )
                for target in OLDEST_TARGETS.values()
            }
            wait(self._compiled.values())
        if all(attempt.exception() for attempt in self._compiled.values()):
            self._compiled["vulkan1.2"].result()

    def substitutes(self, kernel: Kernel, device: Device) -> list[Substitute]:
        edit = self._edits[_key_of(kernel)] = self.fitted(kernel, device)
        if self.applies:
            return [edit]
        both = [replace(edit, role="original", code=shader_of(kernel, self._stage).code, entry_point="", name=""), edit]
        return both if kernel.kind == "draw" else writing_to_copies(kernel, both)

    def edit_for(self, kernel: Kernel) -> Substitute | None:
        """As `substitutes` has fitted it, if it fits."""
        return self._edits.get(_key_of(kernel))

    def fitted(self, kernel: Kernel, device: Device) -> Substitute:
        """The edit, with the kernel's own bindings. Raises if it cannot take the kernel's place."""
        old = shader_of(kernel, self._stage)
        # The original's version if possible, else the oldest that will do.
        targets = list(self._compiled)
        own = targets.index(target_of(old.code))
        attempts = (self._compiled[target] for target in (*targets[own::-1], *targets[own + 1 :]))
        new = next(attempt.result() for attempt in attempts if not attempt.exception())
        code, overridden = inherit_defaults(new.code, old.code, old.specialization)
        if size := summarise(code, new.entry.name, old.specialization).workgroup_size:
            code = with_literal_size(code, new.entry.name, size)
        offered = device.abilities_in(old.name).subgroup_operations
        subgroups = [f"GroupNonUniform{name}" for bit, name in enumerate(_SUBGROUP_CAPABILITIES) if offered >> bit & 1]
        if reasons := misfits(
            old.code,
            old.entry_point,
            code,
            new.entry.name,
            old.specialization,
            stage=old.name,
            most_shared_bytes=device.most_shared_bytes,
            also_enabled=subgroups,
            newest_version=newest_spirv(device.abilities.api_version >> 12 & 0x3FF),
        ):
            raise VkpulseError(f"{self._path} does not fit: {'; '.join(reasons)}")
        # Only the original can show that the program has enabled scalar block layout.
        if not is_valid(code, scalar_layout=False):
            validate(code, self._path.name, scalar_layout=not is_valid(old.code, scalar_layout=False))
        if overridden:
            self._notify(
                f"{self._path.name} gets the original's default for {', '.join(overridden)}. "
                "To try another value, make it a plain constant."
            )
        return Substitute(
            "replacement", code, new.entry.name, self._path.name, stage=old.name, only_on_copies=kernel.kind == "draw"
        )


def _stage_of(source: Source, entry_point: str | None) -> str:
    """Of several, the one that most likely takes the time."""
    stages = {each.stage for each in entry_points(source) if entry_point in (None, each.name)}
    return next((stage for stage in ("compute", "fragment", "vertex") if stage in stages), "compute")


def _key_of(kernel: Kernel) -> Hashable:
    """Unlike its id, this stays when the program renames it."""
    return kernel.code, kernel.entry_point, *kernel.specialization.items(), *(each.code for each in kernel.stages)
