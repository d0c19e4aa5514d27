"""The settings of a kernel that a search may try: those that the user gives, or else those that its shader suggests."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal

import numpy as np

from vkpulse.errors import VkpulseError
from vkpulse.features.bench.settings import Settings, listed, parse_grid, usage
from vkpulse.features.tune.expressions import Expression, Names
from vkpulse.features.tune.workgroups import workgroup_use
from vkpulse.gpu.description import Grid
from vkpulse.gpu.snapshot import Snapshot
from vkpulse.shaders.scalars import encode
from vkpulse.spirv import grammar
from vkpulse.spirv.constants import Constants, constants_by_spec_id
from vkpulse.spirv.interface import Interface, SpecializationConstant
from vkpulse.spirv.module import DAMAGE
from vkpulse.spirv.opcodes import Op
from vkpulse.spirv.parser import parse
from vkpulse.text import grid

Setting = dict[str, Any]  # a value for each parameter, by its name

AXES = ("workgroup_x", "workgroup_y", "workgroup_z")
SUBGROUP = "subgroup_size"

_RANGE = re.compile(r"(\d{1,18})\.\.(\d{1,18})(?:([*+])(\d{1,18}))?")
_MOST_VALUES = 100_000
_MOST_DOUBLINGS = 4
_LARGEST_PROPOSED = 1024
_NOT_COMPUTING = (Op.IEqual, Op.INotEqual, Op.Switch, Op.Select, Op.Phi, Op.Store, Op.FunctionCall)


@dataclass(frozen=True)
class Wishes:
    """What the user asks of a search, beyond bench's settings."""

    settings: Settings
    subgroup_sizes: Sequence[Any] = ()
    constraints: Sequence[str] = ()
    tries: int | None = None


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: Literal["constant", "define", "workgroup", "subgroup"]
    original: Any
    values: tuple[Any, ...]
    key: int = 0  # a constant's id, or an axis of a workgroup size that is fixed in the code
    guessed: bool = False  # it may be no setting at all, but a size of the problem


def expanded(values: Any) -> list[Any]:
    """1..8, 16..128+16 and 16..256*2 stand for their values."""

    def of(value: Any) -> Iterator[Any]:
        if not (found := _RANGE.fullmatch(str(value).replace(" ", ""))):
            yield value.item() if isinstance(value, np.generic) else value
            return
        number, last, step = int(found[1]), int(found[2]), int(found[4] or 1)
        while number <= last:
            yield number
            number = number * step if found[3] == "*" else number + step

    given = values if isinstance(values, range) else listed(values)
    found = list(islice((each for value in given for each in of(value)), _MOST_VALUES + 1))
    if not 0 < len(found) <= _MOST_VALUES:
        raise usage(f"a setting needs 1 to {_MOST_VALUES:,} values. Write them like 8,12,16 or 1..8 or 16..256*2.")
    return list(dict.fromkeys(found))


def number_in(value: Any) -> Any:
    """A macro's value or a push constant as a number; None if it is none."""
    for scalar in ("<i8", "<f8"):
        with suppress(VkpulseError):
            return np.frombuffer(encode(value, np.dtype(scalar), 1, ""), scalar)[0].item()
    return None


def name_of(constant: SpecializationConstant) -> str:
    return constant.name if constant.name.isidentifier() else f"spec_{constant.id}"


def constant_called(interface: Interface, key: str | int, kernel: str) -> SpecializationConstant:
    for constant in interface.constants.values():
        if str(key) in (name_of(constant), str(constant.id), f"spec_{constant.id}"):
            return constant
    names = ", ".join(map(name_of, interface.constants.values())) or "none"
    raise usage(f"{kernel} has no specialization constant '{key}'. It has: {names}.")


def constant_names(interface: Interface, specialization: Mapping[int, bytes]) -> dict[str, Any]:
    found = {}
    for id_, constant in interface.constants.items():
        data = specialization.get(id_)
        found[name_of(constant)] = np.frombuffer(data, constant.type)[0].item() if data else constant.default
    return found


def is_formula(values: list[Any]) -> bool:
    return len(values) == 1 and isinstance(values[0], str) and number_in(values[0]) is None


def grid_formula(settings: Settings) -> str | None:
    """--groups or --invocations, unless it is plain numbers."""
    given = settings.groups if settings.groups is not None else settings.invocations
    return (
        given
        if isinstance(given, str) and not re.fullmatch(r"(\s*[\d.+-]+(?:e\d+|[KMGkmg]i?)?\s*[,x×X]?)*", given)
        else None
    )


def evaluate_grid(formula: Expression, names: Names) -> Grid | None:
    """Rounded up."""
    x, y, z = [*map(math.ceil, formula.values(names) or [0]), 1, 1][:3]
    return (x, y, z) if 0 < min(x, y, z) <= max(x, y, z) < 1 << 32 else None


@dataclass
class Space:
    """`shader` is the one to vary, which with macros is an edit of the snapshots' own."""

    wishes: Wishes
    snapshots: list[Snapshot]
    interface: Interface
    code: bytes
    specialization: dict[int, bytes]
    defines: dict[str, Any]  # the original's value of each macro that varies; None if its source has one
    parameters: list[Parameter] = field(default_factory=list)
    follows: dict[str, int] = field(default_factory=dict)  # the axis of the grid that shrinks as a parameter grows

    def __post_init__(self) -> None:
        self._name = self.snapshots[0].dispatch.name
        self._use = workgroup_use(self.code, self.interface.entry_point)
        self._constants = constant_names(self.interface, self.specialization)
        self._axes = [  # the names that set the workgroup size
            AXES[axis] if id_ is None else name_of(self.interface.constants[id_])
            for axis, id_ in enumerate(self.interface.workgroup_constants)
        ]
        self._size = self.interface.workgroup_size or (1, 1, 1)
        self._shapes = [self._shape_names(each) for each in self.snapshots]
        self._sizes: set[Grid] = set()  # if only these workgroup sizes are wanted
        self._most_invocations = math.inf
        formulas = self._take_wishes()
        self.derived: dict[str, tuple[SpecializationConstant, Expression]] = {}
        known = self.names(self.original, 0) or {}
        for constant, text in formulas:
            self.derived[name_of(constant)] = constant, Expression(text, known)
        self._constraints = [Expression(str(text), known) for text in listed(self.wishes.constraints)]
        formula = grid_formula(self.wishes.settings)
        self.grid_formula = Expression(formula, known, 3) if formula else None

    @property
    def original(self) -> Setting:
        return {each.name: each.original for each in self.parameters}

    @property
    def original_names(self) -> Names:
        return self._shapes[0]

    @property
    def size(self) -> int:
        return math.prod(len(each.values) for each in self.parameters)

    def propose(self, most_invocations: int, subgroup_sizes: list[int], *, fixed: bool) -> None:
        """Unless the user gave something to vary. With `fixed`, what the user gave one value for stays as it is."""
        if self.parameters or self.derived:
            return
        settings, self._most_invocations = self.wishes.settings, most_invocations
        given = {constant_called(self.interface, key, self._name).id for key in settings.constants if fixed}
        dispatches = [each.dispatch for each in self.snapshots]
        for axis, id_ in enumerate(() if listed(settings.workgroups) else self.interface.workgroup_constants):
            extent = max(each.groups[axis] for each in dispatches) * self._size[axis]
            if id_ in given or (id_ is None and not self._may_resize) or (extent == 1 and (axis or id_ is None)):
                continue
            most = min(2 * extent - 1 if self._use.by_global_id else math.inf, most_invocations)
            self._add_axis(axis, sorted({self._size[axis], *(1 << bit for bit in range(11) if 1 << bit <= most)}))
        for id_ in sorted(self._structural() - given - {*self.interface.workgroup_constants}):
            name = name_of(self.interface.constants[id_])
            own, factors = self._constants[name], [1 << bit for bit in range(_MOST_DOUBLINGS + 1)]
            values = {own * each for each in factors} | {own // each for each in factors if own % each == 0}
            most = min(_LARGEST_PROPOSED, np.iinfo(self.interface.constants[id_].type).max)
            kept = tuple(sorted(each for each in values if each <= most))
            self.parameters.append(Parameter(name, "constant", own, kept, id_, guessed=True))
        if len(subgroup_sizes) > 1:
            self._add_subgroups(sorted({dispatches[0].subgroup_size, *subgroup_sizes}))
        self.parameters = [each for each in self.parameters if len(each.values) > 1]

    def why_nothing_varies(self) -> str:
        size = f"Its workgroup size must stay, since it {self._use.dependence}. " * bool(self._use.dependence)
        return f"No constant of it divides up the work. {size}Give something to vary, with --spec or -D."

    def names(self, setting: Setting, case: int) -> dict[str, Any] | None:
        """The numbers that expressions may use. None if a formula gives its constant no value."""
        names = self._shapes[case] | setting
        for name in self.defines:
            if (number := number_in(names.pop(name, None))) is not None:
                names[name] = number
        for name, (constant, formula) in self.derived.items():
            [value] = formula.values(names | self._workgroup_names(names)) or [None]
            if value is None or (constant.type.kind != "f" and value != int(value)):
                return None
            names[name] = float(value) if constant.type.kind == "f" else int(value)
        return names | self._workgroup_names(names)

    def allows(self, setting: Setting) -> bool:
        for case in range(len(self._shapes) if self._constraints else 1):
            names = self.names(setting, case)
            if names is None or not all((each.values(names) or [False])[0] for each in self._constraints):
                return False
        size = tuple(names[axis] for axis in AXES) if names else ()
        return (size in self._sizes or not self._sizes) and math.prod(size) <= self._most_invocations

    def may_move_grid(self, parameter: Parameter) -> bool:
        """Whether only a run can tell which axis follows it."""
        is_scale = all(
            isinstance(each, int) and each > 0 for each in (*self._numbers(parameter), self._number(parameter))
        )
        is_known = self.grid_formula or parameter.kind in ("workgroup", "subgroup")
        return is_scale and not is_known and not (parameter.name in self._axes and self._use.by_global_id)

    def groups(self, setting: Setting, case: int, size: Grid, follows: Mapping[str, int]) -> Grid | None:
        """`size` is the workgroup's."""
        names = (self.names(setting, case) or {}) | dict(zip(AXES, size, strict=True))
        if self.grid_formula:
            given = evaluate_grid(self.grid_formula, names)
            divisors = size if self.wishes.settings.invocations is not None else (1, 1, 1)
            scaled = given and [-(-count // divisor) for count, divisor in zip(given, divisors, strict=True)]
        else:
            dispatch = self.snapshots[case].dispatch
            by_size = self._use.by_global_id or self._may_resize
            work, parts = list(dispatch.groups), list(size) if by_size else [1, 1, 1]
            for axis in range(3 * by_size):
                work[axis] *= dispatch.workgroup_size[axis]
            for each in (each for each in self.parameters if each.name in follows):
                work[follows[each.name]] *= self._number(each)
                parts[follows[each.name]] *= names[each.name]
            scaled = [-(-count // part) for count, part in zip(work, parts, strict=True)]
        return (scaled[0], scaled[1], scaled[2]) if scaled and max(scaled) < 1 << 32 else None

    @property
    def _may_resize(self) -> bool:
        return not self._use.dependence and self._axes == list(AXES)

    def _number(self, parameter: Parameter) -> Any:
        return number_in(parameter.original)

    def _numbers(self, parameter: Parameter) -> Sequence[Any]:
        return [*map(number_in, parameter.values)] if parameter.kind == "define" else parameter.values

    def _workgroup_names(self, names: Names) -> dict[str, Any]:
        return {axis: names[name] for axis, name in zip(AXES, self._axes, strict=True)}

    def _shape_names(self, snapshot: Snapshot) -> dict[str, Any]:
        dispatch = snapshot.dispatch
        pushed = {name.replace("@", "push_").replace(".", "_"): value for name, value in snapshot.values.items()}
        macros = {name: number_in(listed(values)[0]) for name, values in self.wishes.settings.defines.items()}
        return {
            **{name: value for name, value in (pushed | macros).items() if isinstance(value, int | float)},
            **self._constants,
            **dict(zip(AXES, self._size, strict=True)),
            **dict(zip(("groups_x", "groups_y", "groups_z"), dispatch.groups, strict=True)),
            SUBGROUP: dispatch.subgroup_size,
        }

    def _take_wishes(self) -> list[tuple[SpecializationConstant, str]]:
        """Returns the constants that follow from the others."""
        self.derived, settings, formulas = {}, self.wishes.settings, []
        for key, given in settings.constants.items():
            constant, values = constant_called(self.interface, key, self._name), expanded(given)
            if is_formula(values):
                formulas.append((constant, values[0]))
                continue
            name, what = name_of(constant), f"the specialization constant {key}"
            numbers = [np.frombuffer(encode(each, constant.type, 1, what), constant.type)[0].item() for each in values]
            self._add(Parameter(name, "constant", self._constants[name], tuple(sorted(set(numbers))), constant.id))
        for name, original in self.defines.items():
            self._add(Parameter(name, "define", original, tuple(map(macro_text, expanded(settings.defines[name])))))
        if wanted := listed(settings.workgroups):
            self._sizes = {parse_grid(each, "a workgroup size") for each in expanded(wanted)}
            for axis in range(3):
                self._add_axis(axis, sorted({size[axis] for size in self._sizes}))
        if wanted := listed(self.wishes.subgroup_sizes):
            sizes = [number_in(each) for each in expanded(wanted)]
            if not all(size in (0, *(1 << bit for bit in range(8))) for size in sizes):
                raise usage("a subgroup size is a power of two up to 128, or 0 for the driver's choice.")
            self._add_subgroups(sorted(map(int, sizes)))
        return formulas

    def _add(self, parameter: Parameter) -> None:
        if parameter.values == (parameter.original,):
            return
        if any(each.name == parameter.name for each in self.parameters):
            raise usage(f"{parameter.name} is set twice. Give it once, to one of --spec, -D and --workgroup.")
        self.parameters.append(parameter)

    def _add_axis(self, axis: int, values: list[int]) -> None:
        id_, own = self.interface.workgroup_constants[axis], self._size[axis]
        if id_ is None and values != [own] and not self._may_resize:
            cause = f"the shader {self._use.dependence}" if self._use.dependence else "constants set its other axes"
            raise usage(
                f"the workgroup size of {self._name}, {grid(self._size)}, is fixed in its code, and {cause}. Another "
                "size might change what an invocation does. Make it a macro or a specialization constant."
            )
        kind: Literal["workgroup", "constant"] = "workgroup" if id_ is None else "constant"
        self._add(Parameter(self._axes[axis], kind, own, tuple(values), axis if id_ is None else id_))

    def _add_subgroups(self, sizes: list[int]) -> None:
        self._add(Parameter(SUBGROUP, "subgroup", self.snapshots[0].dispatch.subgroup_size, tuple(sizes)))

    def _structural(self) -> set[int]:
        """The constants that may divide up the work: lengths of arrays, and small powers of two that are computed with.

        One that is only compared for equality, or passed on, may pick what to compute, and be right only by luck.
        """
        module = parse(self.code)
        constants, lengths, computed = Constants(module, {}), set[int](), set[int]()
        for each in [*module.globals, *(each for own in module.functions.values() for each in own.instructions())]:
            opcode = each.operands[2] if each.opcode == Op.SpecConstantOp else each.opcode
            if opcode == Op.TypeArray:
                with suppress(*DAMAGE):
                    lengths.update(constants.sources(each.operands[2]))
            elif opcode not in _NOT_COMPUTING:
                computed.update(grammar.used_ids(each.opcode, each.operands))
        found = set()
        for spec_id, ids in constants_by_spec_id(module).items():
            constant = self.interface.constants[spec_id]
            value = self._constants[name_of(constant)]
            is_count = constant.type.kind != "f" and not constant.is_boolean and 0 < value <= _LARGEST_PROPOSED
            if is_count and (lengths.intersection(ids) or (computed.intersection(ids) and value.bit_count() == 1)):
                found.add(spec_id)
        return found


def macro_text(value: Any) -> str:
    return str(int(value) if isinstance(value, bool) else value)
