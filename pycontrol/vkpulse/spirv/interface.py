"""What an entry point asks of the program that runs it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np

from vkpulse.spirv import grammar
from vkpulse.spirv.accesses import Accesses, find_accesses, uses_addresses
from vkpulse.spirv.constants import Constants, constants_by_spec_id, signed, workgroup_size_ids
from vkpulse.spirv.features import implied_features
from vkpulse.spirv.layouts import DType, Layout, Layouts
from vkpulse.spirv.module import DAMAGE, Module
from vkpulse.spirv.opcodes import Decoration, ExecutionModel, Op, StorageClass
from vkpulse.spirv.parser import damaged, parse
from vkpulse.spirv.resources import Kind, is_resource, resource_of
from vkpulse.spirv.summary import summarise

_WRITABLE = ("storage buffer", "storage image", "storage texel buffer")
_ATOMIC_UPDATES = grammar.of_class("Atomic") - {Op.AtomicLoad, Op.AtomicStore}


@dataclass(frozen=True)
class Image:
    dimensions: str  # 1D, 2D, 3D, Cube, Buffer
    arrayed: bool
    multisampled: bool
    scalar: str  # f, i or u
    format: str  # as SPIR-V names it: Rgba32f, Unknown


@dataclass(frozen=True)
class Binding:
    set: int
    number: int
    names: tuple[str, ...]  # all that the source calls it, the most telling first
    kind: Kind
    count: int  # of descriptors; 0 for an array without a length
    read: bool
    written: bool
    layout: Layout | None = None
    image: Image | None = None
    atomic: bool = False  # some access to it is

    @property
    def slot(self) -> tuple[int, int]:
        return self.set, self.number

    @property
    def place(self) -> str:
        return f"{self.set}.{self.number}" if self.set else str(self.number)

    @property
    def title(self) -> str:
        return f"binding {self.place}" + (f" ({self.names[0]})" if self.names else "")


@dataclass(frozen=True)
class SpecializationConstant:
    id: int
    name: str
    type: DType
    is_boolean: bool
    default: float


@dataclass(frozen=True)
class Interface:
    entry_point: str
    is_compute: bool
    version: tuple[int, int]  # of SPIR-V
    capabilities: frozenset[str]
    extensions: frozenset[str]
    features: frozenset[str]  # that no capability stands for
    bindings: list[Binding]  # those that the entry point uses, by slot; several may view one slot
    push_constants: Layout | None  # None if it uses none
    constants: dict[int, SpecializationConstant]
    workgroup_size: tuple[int, int, int] | None
    workgroup_constants: tuple[int | None, ...]  # for each axis, the specialization constant that sets it
    shared_bytes: int  # at least
    uses_addresses: bool  # it may reach memory that no binding describes
    declared: frozenset[str]  # every name and every binding's place in the module, used or not
    reads_atomic_results: bool = False  # as when it appends to a list, whose order then varies
    empty_arrays: tuple[str, ...] = ()  # invalid, and fatal to some drivers; as in "0 elements with N=0"

    @property
    def writes(self) -> bool:
        return self.uses_addresses or any(binding.written for binding in self.bindings)


def reflect(code: bytes, entry_point: str = "main", specialization: Mapping[int, bytes] | None = None) -> Interface:
    """Sizes are those under the specialization values. Raises SpirvError."""
    return reflector(code, entry_point)(specialization or {})


def reflector(code: bytes, entry_point: str) -> Callable[[Mapping[int, bytes]], Interface]:
    """`reflect` for many specializations of one module, which is read only once."""
    module = parse(code)
    named = [each for each in module.entry_points if each.string(2) == entry_point]
    computes = any(each.operands[0] == ExecutionModel.GLCompute for each in named)
    function = module.entry_point(entry_point, ExecutionModel.GLCompute if computes else None).operands[1]
    with _naming_damage():
        accesses, features = find_accesses(module, function), frozenset(implied_features(module))
        reads_atomic_results = _reads_atomic_results(module)

    @_naming_damage()
    def under(specialization: Mapping[int, bytes]) -> Interface:
        constants = Constants(module, specialization)
        layouts = Layouts(module, constants)
        used = [(id_, variable) for id_, variable in module.variables.items() if id_ in accesses.used]
        bindings = [_binding(module, constants, id_, accesses) for id_, _ in used if is_resource(module, id_)]
        pushed = [module.pointee(each) for _, each in used if each.storage_class == StorageClass.PushConstant]
        shared = [module.pointee(each) for _, each in used if each.storage_class == StorageClass.Workgroup]
        # Blocks in shared memory lie on top of each other.
        overlaid = any((type_, Decoration.Block) in module.decorations for type_ in shared)
        sizes = [_size_if_known(layouts, type_) for type_ in shared]
        return Interface(
            entry_point=entry_point,
            is_compute=computes,
            version=(module.version >> 16 & 0xFF, module.version >> 8 & 0xFF),
            capabilities=frozenset(grammar.enumerant("Capability", each.operands[0]) for each in module.capabilities),
            extensions=frozenset(each.string(0) for each in module.extensions),
            features=features,
            bindings=sorted(bindings, key=lambda binding: binding.slot),
            push_constants=layouts.block(pushed[0]) if pushed else None,
            constants={
                spec_id: _constant(module, ids, spec_id, layouts.type(module.definitions[ids[0]].type))
                for spec_id, ids in constants_by_spec_id(module).items()
            },
            workgroup_size=summarise(code, entry_point, specialization).workgroup_size,
            workgroup_constants=_workgroup_constants(module, function),
            shared_bytes=max(sizes) if overlaid else sum(sizes),
            uses_addresses=uses_addresses(module),
            declared=_declared(module),
            reads_atomic_results=reads_atomic_results,
            empty_arrays=tuple(dict.fromkeys(_empty_arrays(module, constants))),
        )

    return under


@contextmanager
def _naming_damage() -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise damaged("the types of its resources cannot be worked out") from error


def _declared(module: Module) -> frozenset[str]:
    names = {*module.names.values(), *module.member_names.values()}
    for (id_, decoration), number in module.decorations.items():
        if decoration == Decoration.Binding:
            place = f"{module.decorations.get((id_, Decoration.DescriptorSet), 0)}.{number}"
            names |= {place, place.removeprefix("0.")}
    return frozenset(names)


def _reads_atomic_results(module: Module) -> bool:
    code = [each for function in module.functions.values() for each in function.instructions()]
    results = {each.result for each in code if each.opcode in _ATOMIC_UPDATES}
    return bool(results) and any(results.intersection(grammar.used_ids(each.opcode, each.operands)) for each in code)


def _empty_arrays(module: Module, constants: Constants) -> Iterator[str]:
    def setting(id_: int) -> str:
        return f"{module.names.get(id_) or module.decorations[id_, Decoration.SpecId]}={signed(constants.scalar(id_))}"

    for opcode, operands in module.types.values():
        with suppress(*DAMAGE):
            if opcode == Op.TypeArray and (length := signed(constants.scalar(operands[1]))) < 1:
                settings = ", ".join(map(setting, constants.sources(operands[1])))
                yield f"{length} elements{settings and ' with '}{settings}"


def _size_if_known(layouts: Layouts, type_: int) -> int:
    with suppress(*DAMAGE):
        return layouts.type(type_).itemsize
    return 0


def _binding(module: Module, constants: Constants, variable: int, accesses: Accesses) -> Binding:
    resource = resource_of(module, constants, variable)
    type_id, kind = resource.type, resource.kind
    layout = image = None
    names = [module.names.get(variable, "")]
    read_only = (variable, Decoration.NonWritable) in module.decorations
    if kind in ("storage buffer", "uniform buffer"):
        layout = Layouts(module, constants).block(type_id)
        members = range(len(module.types[type_id].operands))
        names += [module.member_names.get((type_id, 0), "") if len(members) == 1 else "", module.names.get(type_id, "")]
        names.append(layout.element_name)
        read_only |= all((type_id, member, Decoration.NonWritable) in module.member_decorations for member in members)
    elif described := resource.image:
        if module.types[described.scalar].opcode not in (Op.TypeInt, Op.TypeFloat):
            raise damaged("an image's texels are not made of numbers")
        image = Image(
            grammar.enumerant("Dim", described.dimensions),
            bool(described.arrayed),
            bool(described.multisampled),
            Layouts(module, constants).type(described.scalar).kind,
            grammar.enumerant("ImageFormat", described.format),
        )
    return Binding(
        set=resource.set,
        number=resource.binding,
        names=tuple(dict.fromkeys(name for name in names if name and not name.startswith(("@", "__")))),
        kind=kind,
        count=resource.count,
        read=variable in accesses.read,
        written=variable in accesses.written and kind in _WRITABLE and not read_only,
        layout=layout,
        image=image,
        atomic=variable in accesses.atomic,
    )


def _constant(module: Module, ids: list[int], spec_id: int, type_: DType) -> SpecializationConstant:
    opcode, words = module.constants[ids[0]]
    is_boolean = opcode != Op.SpecConstant
    default = int(opcode == Op.SpecConstantTrue) if is_boolean else np.array(words, "<u4").view(type_)[0].item()
    name = next(filter(None, map(module.names.get, ids)), "")
    return SpecializationConstant(spec_id, name, type_, is_boolean, default)


def _workgroup_constants(module: Module, function: int) -> tuple[int | None, ...]:
    ids = workgroup_size_ids(module, function) or (0, 0, 0)
    return tuple(module.decorations.get((id_, Decoration.SpecId)) for id_ in ids)
