"""Registers, occupancy and assembly, for the terminal and as JSON."""

from collections.abc import Sequence
from dataclasses import asdict

from vkpulse.analysis.occupancy import Occupancy
from vkpulse.analysis.registers import Resources
from vkpulse.executables import Value
from vkpulse.reports.page import Page, Row
from vkpulse.text import counted, percent


def usage_sentences(resources: Resources) -> list[str]:
    parts = []
    if resources.registers is not None:
        parts.append(counted(resources.registers, "register"))
    if resources.spilled_registers:
        parts.append(f"{resources.spilled_registers:,} more spilled to memory")
    elif resources.spill_instructions:
        parts.append(f"{counted(resources.spill_instructions, 'spill')} to memory")
    elif 0 in (resources.spilled_registers, resources.spill_instructions):
        parts.append("no spills")
    if resources.scratch_bytes:
        parts.append(f"{resources.scratch_bytes:,} bytes of scratch memory")
    if resources.shared_bytes:
        parts.append(f"{resources.shared_bytes:,} bytes of shared memory")
    if resources.executable.subgroup_size:
        parts.append(f"subgroups of {resources.executable.subgroup_size}")
    sentences = [f"{resources.executable.name}: {', '.join(parts)}." if parts else resources.executable.name]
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
    return [line.expandtabs(4).rstrip() for line in resources.assembly.text.splitlines()] if resources.assembly else []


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
            rows = [Row(f"  {statistic.name}", [value_text(statistic.value)]) for statistic in resources.statistics]
            page.table(Row("  The driver's statistics", ["value"]), rows)
        if resources.garbage:
            page.paragraph(f"Left out, since the value cannot be true: {', '.join(resources.garbage)}.", "dim", "  ")
        if assembly:
            page.gap()
            page.paragraph(
                *(
                    (resources.assembly.name, "bold")
                    if resources.assembly
                    else ("This driver gives no assembly.", "dim")
                )
            )
            for line in assembly_lines(resources):
                page.command(line)


def register_table(page: Page, kernels: Sequence[tuple[str, Sequence[Resources]]]) -> None:
    """One row for each executable of the named kernels."""
    rows = [
        Row(title if len(found) == 1 else f"{title} ({resources.executable.name})", _cells(resources))
        for title, found in kernels
        for resources in found
    ]
    if rows:
        page.table(Row("Kernel", ["registers", "spills", "shared", "occupancy", "limited by"]), rows)


def _cells(resources: Resources) -> list[str]:
    spills = resources.spill_instructions if resources.spilled_registers is None else resources.spilled_registers
    counts = ["-" if count is None else f"{count:,}" for count in (resources.registers, spills, resources.shared_bytes)]
    occupancy = resources.occupancy
    return [*counts, percent(occupancy.fraction if occupancy else None), (occupancy and occupancy.limit) or "-"]


def statistics_json(found: Sequence[Resources]) -> dict[str, Value]:
    """By the driver's names, each after its executable's where there are several."""
    return {
        f"{resources.executable.name}: {statistic.name}" if len(found) > 1 else statistic.name: statistic.value
        for resources in found
        for statistic in resources.statistics
    }


def executables_json(found: Sequence[Resources]) -> list[dict[str, object]]:
    """The same keys for every driver."""
    return [
        {
            "name": resources.executable.name,
            "subgroup_size": resources.executable.subgroup_size or None,
            "registers": resources.registers,
            "spilled_registers": resources.spilled_registers,
            "spill_instructions": resources.spill_instructions,
            "scratch_bytes": resources.scratch_bytes,
            "shared_bytes": resources.shared_bytes,
            "occupancy": resources.occupancy
            and asdict(resources.occupancy) | {"fraction": resources.occupancy.fraction},
            "assembly": resources.assembly and resources.assembly.text,
        }
        for resources in found
    ]
