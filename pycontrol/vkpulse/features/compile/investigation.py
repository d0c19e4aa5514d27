"""The order of the work: predict, then time each stage, then try the suspects."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from vkpulse.children.running import Limits, Outcome, Running, Watcher
from vkpulse.errors import VkpulseError
from vkpulse.features.compile.driver import Driver, NoDeviceError
from vkpulse.features.compile.findings import predict
from vkpulse.features.compile.hotspots import Sampler
from vkpulse.features.compile.neutralising import neutralised
from vkpulse.features.compile.planning import plan_pipeline, specialization_values
from vkpulse.features.compile.results import (
    DRIVER,
    FRONT_END,
    LEVELS,
    Comparison,
    Finding,
    Investigation,
    Stage,
    Trial,
    driver_stage,
    optimiser_stage,
)
from vkpulse.features.compile.tools import as_written, build, count_instructions, each_pass, optimise
from vkpulse.features.registers.analysis import resources_of
from vkpulse.gpu.description import Capture, Plan
from vkpulse.shaders import Options, Source, pick_entry
from vkpulse.shaders.commands import find_program
from vkpulse.shaders.compiling import module_title
from vkpulse.shaders.entries import stage_named
from vkpulse.spirv.constants import constants_by_spec_id, shared_defaults
from vkpulse.spirv.module import DAMAGE, Module, SpirvError
from vkpulse.spirv.parser import damaged, parse
from vkpulse.spirv.summary import summarise
from vkpulse.spirv.validation import validate

_MOST_TRIALS = 3
_WORTH_A_TRIAL = 0.1  # of the work; without a smaller suspect alone, the compile would be as slow as before
_LEAST_READING_SECONDS = 5  # a short limit for the stages must not cost the findings
_LEAST_CHECKING_SECONDS = 60
_WANTS_A_CAUSE_NS = 10_000_000_000
_TELLING_STAGES = (FRONT_END, DRIVER, optimiser_stage("-O"))
_NO_LINES = "The module has no lines. Give its source, or build it with -g and without optimising, to get them."
_DEFAULTS = "The specialization constants have their defaults. If your program sets them, give its values with --spec."
_NO_OPTIMISER = "This slangc lacks its optimiser, so it ran at -O0. The Vulkan SDK's optimises, and takes longer."
_PLACEHOLDERS = (
    "There is no prediction: the specialization values make a cooperative matrix that no device has. "
    "Give your program's values with --spec."
)


@dataclass(frozen=True)
class Request:
    source: Source
    options: Options
    settings: Sequence[str] = ()  # of specialization constants
    specialization: Mapping[int, bytes] = field(default_factory=dict)  # a trace's, which the settings override
    chip: str | None = None
    assembly: bool = False
    device: str | None = None


class Investigator:
    """`announce` is told what comes next, and returns what watches it."""

    def __init__(self, request: Request, found: Investigation, announce: Callable[[str], Watcher]) -> None:
        self._request, self._found, self._announce, self._limits = request, found, announce, found.limits
        self._driver = Driver(request.chip)
        self._module: Module | None = None  # as written
        self._reading = Outcome("done", 0)  # what making that took
        self._entry_point = ""
        self._optimised = False  # by the user's front end
        self._specialization = dict(request.specialization)
        self._lesser: list[Finding] = []

    def predict(self) -> None:
        source, options, found = self._request.source, self._request.options, self._found
        if source.language == "spirv":
            entry = pick_entry(source, options.entry, options.stage)
            if options.stage and entry.stage != stage_named(options.stage):
                raise VkpulseError(f"{source.path} is compiled already, as a {entry.stage} shader. Omit --stage.", 2)
            code, self._entry_point = source.code, entry.name
        else:
            limits = replace(self._limits, seconds=max(self._limits.seconds, _LEAST_READING_SECONDS))
            built = build(source, as_written(source, options), limits, self._announce("reading"))
            if not built.outcome.done:
                found.stages.append(Stage(FRONT_END, built.compiler, built.outcome))
                return
            code, self._entry_point, self._reading = built.code, built.entry_point, built.outcome
        self._module = module = parse(code)
        found.instructions = count_instructions(code)
        try:
            self._specialization |= specialization_values(module, self._request.settings)
            values = shared_defaults(module) | self._specialization
            prediction = predict(module, self._entry_point, values, source.language)
        except RecursionError:
            found.notes.append("Its calls or loops nest too deeply for a prediction.")
            return
        except DAMAGE as error:
            raise damaged("its instructions do not fit together") from error
        if prediction is None:
            found.notes.append(_PLACEHOLDERS)
            return
        found.predicted_instructions, found.findings = prediction.instructions, prediction.findings
        found.is_large, self._lesser = prediction.is_large, prediction.lesser
        if prediction.is_large and not prediction.has_lines:
            found.notes.append(_NO_LINES)
        if prediction.findings and not self._specialization and constants_by_spec_id(module):
            found.notes.append(_DEFAULTS)

    def measure(self) -> None:
        if self._module is None:
            return
        if code := self._front_end():
            self._compile(code, None)
            self._optimise(code)
        outcomes = [stage.outcome for stage in self._found.stages]
        longest = max((one.ns if one.cut_short else one.cpu_ns for one in outcomes), default=0)
        if longest >= _WANTS_A_CAUSE_NS and not self._found.findings:
            self._found.findings = self._lesser

    def confirm(self) -> None:
        found = self._found
        if found.is_slow and not found.findings:
            found.findings = self._lesser
        triable = [index for index, finding in enumerate(found.findings) if finding.suspect]
        slow = [stage for stage in found.stages if stage.is_slow]
        if not slow or not triable:
            reason = "no finding can be taken out of the module" if slow else "no stage is slow"
            found.notes.append(f"There is nothing to confirm: {reason}.")
            return
        # The others would mostly tell the same again.
        stages = [stage for stage in slow if stage.name in _TELLING_STAGES] or slow[:1]
        alone = [index for index in triable if found.findings[index].share >= _WORTH_A_TRIAL] or triable[:1]
        groups = [(index,) for index in alone[:_MOST_TRIALS]] + [tuple(triable)] * (len(triable) > 1)
        for group in groups:
            try:
                comparisons = self._try([found.findings[index] for index in group], stages)
            except (VkpulseError, *DAMAGE) as error:
                cause = error if isinstance(error, VkpulseError) else damaged("its instructions do not fit together")
                found.notes.append(f"The suspects could not be tried: {cause}")
                return
            if comparisons:
                found.trials.append(Trial(group, comparisons))

    def _front_end(self) -> bytes:
        source, options = self._request.source, self._request.options
        if source.language == "spirv":
            return source.code
        built = build(source, options, self._limits, self._announce(FRONT_END))
        count = count_instructions(built.code) if built.code else None
        self._found.stages.append(Stage(FRONT_END, built.compiler, built.outcome, count))
        self._optimised = built.optimised
        if built.compiler == "slangc" and not built.optimised and not any(f.startswith("-O") for f in options.flags):
            self._found.notes.append(_NO_OPTIMISER)
        return built.code

    def _optimise(self, code: bytes) -> None:
        found = self._found
        try:
            program = find_program("spirv-opt")
        except VkpulseError as error:
            found.notes.append(f"Optimising was not tried: {error}")
            return
        for level in LEVELS:
            name = optimiser_stage(level)
            outcome, optimised = optimise(program, code, [level], self._limits, self._announce(name))
            found.stages.append(Stage(name, "spirv-opt", outcome, count_instructions(optimised) if optimised else None))
            if level == LEVELS[0]:
                watch = self._announce(f"{name}, pass by pass")
                # One at a time, so that an interrupt loses none.
                for each in each_pass(program, code, self._limits, watch):
                    found.passes.append(each)
            if optimised:
                self._compile(optimised, level)

    def _compile(self, code: bytes, level: str | None) -> None:
        found, request, name = self._found, self._request, driver_stage(level)
        if level and not found.stage(DRIVER):
            return
        wants_registers = level is None and (request.assembly or request.chip is not None)
        watch = self._announce(name)
        try:
            plan = self._plan(code, "statistics" if wants_registers else "nothing", level and optimiser_stage(level))
        except SpirvError as error:
            if level is None:
                raise
            found.notes.append(f"The driver was not tried after {level}: {error}")
            return
        with Sampler(self._limits) as sampler:

            def watch_and_sample(child: Running) -> None:
                watch(child)
                sampler(child)

            try:
                compiled = self._driver.compile(plan, self._limits, watch if level else watch_and_sample)
            except NoDeviceError as error:
                if request.device is not None:
                    raise
                found.notes.append(f"No driver compiled it: {error}")
                return
            found.stages.append(
                Stage(name, compiled.device, compiled.outcome, None, compiled.lazy_ns, compiled.idle_memory)
            )
            if level is None and found.stages[-1].is_slow:
                found.hottest, note = sampler.hottest()
                found.notes += [note] if note else []
        if wants_registers and compiled.outcome.done:
            executables = compiled.executables
            if request.assembly and executables:
                # Disassembling takes time that a program would not spend, so it has a compile of its own.
                again = replace(plan, capture="assembly", submits=False)
                executables = (
                    self._driver.compile(again, self._limits, self._announce("assembly")).executables or executables
                )
            workgroup = summarise(code, plan.entry_point, plan.specialization).workgroup_size
            found.resources = resources_of(executables, compiled.device, workgroup)

    def _try(self, findings: list[Finding], stages: list[Stage]) -> list[Comparison]:
        assert self._module
        request = self._request
        watch = self._announce(f"trial {findings[0].trial if len(findings) == 1 else 'without all suspects'}")
        code = neutralised(self._module, (finding.suspect for finding in findings if finding.suspect))
        # What the user's front end does beyond ours.
        flags = ["--legalize-hlsl"] * (request.source.language == "hlsl") + ["-O"] * self._optimised
        outcomes = {FRONT_END: self._reading}
        if flags:
            finishing, code = optimise(find_program("spirv-opt"), code, flags, self._limits, watch)
            outcomes[FRONT_END] = finishing.after(self._reading)
        if not code:
            return [Comparison(FRONT_END, self._found.stages[0].outcome, outcomes[FRONT_END])]
        if request.source.language == "slang" and any(finding.kind != "unroll" for finding in findings):
            del outcomes[FRONT_END]  # ours unrolls nothing, which would be put down to this finding

        wanted = {stage.name for stage in stages}
        for level in (None, *LEVELS):
            given = code
            if level and wanted & {optimiser_stage(level), driver_stage(level)}:
                outcome, given = optimise(find_program("spirv-opt"), code, [level], self._limits, watch)
                outcomes[optimiser_stage(level)] = outcome
            if given and driver_stage(level) in wanted:
                compiled = self._driver.compile(self._plan(given, "nothing", "a trial"), self._limits, watch)
                outcomes[driver_stage(level)] = compiled.outcome
        return [
            Comparison(stage.name, stage.outcome, outcomes[stage.name]) for stage in stages if stage.name in outcomes
        ]

    def _plan(self, code: bytes, capture: Capture, changed_by: str | None) -> Plan:
        front = self._found.stage(FRONT_END)
        title = module_title(self._request.source, changed_by or (front.tool if front else None))
        validate(code, title, Limits(max(self._limits.seconds, _LEAST_CHECKING_SECONDS)))
        plan = plan_pipeline(code, self._entry_point, self._specialization)
        if plan.other_stage:
            validate(plan.other_stage, "the stage that vkpulse made to go with it")
        return replace(plan, capture=capture, device=self._request.device)
