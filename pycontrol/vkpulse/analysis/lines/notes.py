"""What a result lacks, and how to get it."""

from collections.abc import Iterator

from vkpulse.analysis.lines.evidence import Evidence
from vkpulse.probes.plan import Plan
from vkpulse.spirv.debug_info import NAGA

# By the tool's number in the module's header.
_DEBUG_FLAGS = {
    8: "glslangValidator -g (or -gVS)",
    13: "glslc -g",
    14: "dxc -fspv-debug=line (or -fspv-debug=vulkan-with-source)",
    NAGA: "wgpu's InstanceFlags::DEBUG, or naga -g",
    40: "slangc -g",
}
_ANY_DEBUG_FLAG = "-g (glslangValidator, glslc, slangc) or -fspv-debug=line (dxc)"


def tool_of(evidence: Evidence) -> int:
    """The number of the compiler that made the module. naga puts its own where the version belongs."""
    generator = evidence.shader.module.generator
    return NAGA if generator == NAGA else generator >> 16


def notes(evidence: Evidence, plan: Plan, *, clock_failed: bool, counts_vary: bool, on_cpu: bool) -> Iterator[str]:
    shader = evidence.shader
    if not evidence.listing.is_source:
        flag = _DEBUG_FLAGS.get(tool_of(evidence), _ANY_DEBUG_FLAG)
        yield (
            "The shader has no line information, so this is its disassembly, and functions that were inlined are lost. "
            f"For source lines, compile it with {flag}."
        )
    elif absent := sorted({file for file, _ in shader.source.locations.values()} - shader.source.texts.keys()):
        yield (
            f"The text of {', '.join(file or 'the source' for file in absent)} is neither in the module nor on disk, "
            "so inlined functions may be missing. Run from the folder that it was compiled in, or embed it "
            "(glslangValidator -g, glslc -g, slangc -g2, dxc -fspv-debug=vulkan-with-source)."
        )
    if shader.source.garbled:
        yield (
            f"The compiler garbled its copy of {', '.join(shader.source.garbled)} from the first character that is not "
            "ASCII, so later text and inlined functions are missing. Run from the folder that it was compiled in."
        )
    if shader.source.found_texts:
        yield f"The text of {', '.join(shader.source.found_texts)} was read from disk, and may have changed since."
    if any(region.frames and region.frames[-1].from_ranges for region in evidence.regions):
        yield (
            "Inlined functions were recovered from line numbers, so back-to-back calls can count as one. "
            "Full debug information (glslangValidator -gVS, slangc -g2) tells them apart."
        )
    if not plan.has_clock:
        yield "This device has no shader clock (VK_KHR_shader_clock), so there are counts but no times."
    elif clock_failed:
        yield (
            "There are no times: the shader clock stood still or wrapped around, or one invocation ran for more than "
            "2^32 ticks. Pick a shorter execution with --nth, --groups or --push."
        )
    if not plan.subgroups:
        yield (
            "Active lanes are unknown, and times are an invocation's: the probes need Vulkan 1.1 and subgroup "
            "arithmetic for more."
        )
    if shader.unseen:
        yield (
            "Functions that a cooperative-matrix instruction calls have no counts, and their time is in that "
            "instruction's."
        )
    if on_cpu and evidence.spreads and any(region.kind == "barrier" for region in evidence.regions):
        yield (
            "A CPU runs a workgroup's subgroups one after another, so the time at a barrier is the others' work, and "
            "is left out. What a barrier costs on a GPU cannot be told here."
        )
    if evidence.distorted:
        yield (
            "Each invocation does too little beside its probes. The counts are exact; to price a line, change it and "
            "compare with --replace."
        )
    if counts_vary:
        yield "The counts differ between executions. They are those of one of them; pick another with --nth."
