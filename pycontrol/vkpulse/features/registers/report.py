"""Registers, occupancy and assembly as sentences and tables."""

from collections.abc import Sequence

from vkpulse.analysis.analysed import AnalysedTrace
from vkpulse.analysis.results import KernelFigures, without
from vkpulse.executables import Value
from vkpulse.features.registers.analysis import Occupancy, Registers, Resources, all_statistics, resources_in
from vkpulse.render.page import Page, Row
from vkpulse.text import counted, percent


def analyse(analysed: AnalysedTrace, figures: KernelFigures) -> Registers | None:
    kernel = figures.kernel
    device = analysed.trace.gpus[kernel.gpu].name
    found = resources_in(kernel, device)
    return Registers(found, all_statistics(found), device) if found else None


def show(page: Page, found: list[tuple[KernelFigures, Registers]], detailed: bool) -> None:
    if detailed:
        for _, registers in found:
            register_details(page, registers.executables, registers.device)
    else:
        register_table(page, [(kernel.title, registers.executables) for kernel, registers in found])


def json_keys(registers: Registers) -> Registers:
    return without(registers, "device")


def usage_sentences(resources: Resources) -> list[str]:
    parts = []
    if resources.registers is not None:
        whose = " for a subgroup" if resources.registers_per == "subgroup" else ""
        parts.append(counted(resources.registers, "register") + whose)
    if resources.spilled_registers:
        parts.append(f"{resources.spilled_registers:,} more spilled to memory")
    elif resources.spill_instructions and "STP Count" in resources.statistics:
        parts.append(f"{counted(resources.spill_instructions, 'store')} to private memory (spills or local arrays)")
    elif resources.spill_instructions:
        parts.append(f"{counted(resources.spill_instructions, 'spill')} to memory")
    elif 0 in (resources.spilled_registers, resources.spill_instructions):
        parts.append("no spills")
    if resources.scratch_bytes:
        parts.append(f"{resources.scratch_bytes:,} bytes of scratch memory for each invocation")
    if resources.shared_bytes:
        parts.append(f"{resources.shared_bytes:,} bytes of shared memory")
    if resources.subgroup_size:
        parts.append(f"subgroups of {resources.subgroup_size}")
    sentences = [f"{resources.name}: {', '.join(parts)}." if parts else resources.name]
    if resources.occupancy:
        sentences.append(_occupancy_sentence(resources.occupancy))
    if resources.spills:
        sentences.append(
            "Spills are slow: keep fewer values alive at once, with smaller local arrays or less unrolling."
        )
    return sentences


def _occupancy_sentence(occupancy: Occupancy) -> str:
    if occupancy.most is None:
        return f"Occupancy: {occupancy.resident} {occupancy.unit}."
    how = ", calculated from the chip's sizes" if occupancy.calculated else ""
    sentence = (
        f"Occupancy: {percent(occupancy.fraction)} ({occupancy.resident} of {occupancy.most} {occupancy.unit}{how})"
    )
    if occupancy.limit:
        sentence += f", limited by {occupancy.limit}"
    if occupancy.next_step:
        amount, resident = occupancy.next_step
        sentence += (
            f". With {amount:,} {'registers' if occupancy.limit == 'registers' else 'bytes'}, {resident} would fit"
        )
    return sentence + "."


def value_text(value: Value) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,}" if isinstance(value, int) else f"{value:,.3f}".rstrip("0").rstrip(".")


def assembly_lines(resources: Resources) -> list[str]:
    """Still the driver's text, which has to go through `printable`."""
    return [line.expandtabs(4).rstrip() for line in resources.assembly.splitlines()] if resources.assembly else []


def register_details(page: Page, found: Sequence[Resources], device: str, *, assembly: bool = True) -> None:
    page.gap()
    if not found:
        page.paragraph(
            f"{device} gave no registers or assembly; that takes VK_KHR_pipeline_executable_properties. "
            "--amd CHIP shows them for an AMD chip, on any machine.",
            "dim",
        )
    for resources in found:
        page.gap()
        page.paragraph(f"Compiled for {device}", "bold")
        for sentence in usage_sentences(resources):
            page.paragraph(sentence, bullet="  ")
        if resources.statistics:
            rows = [Row(f"  {name}", [value_text(value)]) for name, value in resources.statistics.items()]
            page.table(Row("  The driver's statistics", ["value"]), rows)
        if resources.left_out:
            page.paragraph(f"Left out, since the value cannot be true: {', '.join(resources.left_out)}.", "dim", "  ")
        if assembly:
            page.gap()
            if resources.assembly_name is None:
                page.paragraph("This driver gives no assembly.", "dim")
            else:
                page.paragraph(resources.assembly_name, "bold")
            for line in assembly_lines(resources):
                page.command(line)


def register_table(page: Page, kernels: Sequence[tuple[str, Sequence[Resources]]]) -> None:
    """One row for each executable of the named kernels."""
    rows = [
        Row(title if len(found) == 1 else f"{title} ({resources.name})", _cells(resources))
        for title, found in kernels
        for resources in found
    ]
    if rows:
        page.table(Row("Kernel", ["registers", "spills", "shared", "occupancy", "limited by"]), rows)


def _cells(resources: Resources) -> list[str]:
    spills = resources.spill_instructions if resources.spilled_registers is None else resources.spilled_registers
    counts = ["-" if count is None else f"{count:,}" for count in (resources.registers, spills, resources.shared_bytes)]
    if resources.registers and resources.registers_per == "subgroup":
        counts[0] += " a subgroup"
    occupancy = resources.occupancy
    return [*counts, percent(occupancy.fraction if occupancy else None), (occupancy and occupancy.limit) or "-"]
