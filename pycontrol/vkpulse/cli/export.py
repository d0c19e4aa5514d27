import shlex
from pathlib import Path
from typing import Annotated

import typer

from vkpulse.cli import lazy
from vkpulse.cli.console import hint, say
from vkpulse.cli.options import StageOption, kernel_option
from vkpulse.errors import VkpulseError
from vkpulse.files import STAGES

_GLSL = sorted(f".{suffix}" for suffix in STAGES.values())
_NEXT = {
    ".html": "Open it in a browser. It shows the program's command line and names.",
    ".pftrace": "Open it at ui.perfetto.dev.",
    ".spv": "'spirv-dis' lists it, and 'vkpulse bench' and 'vkpulse compile' take it.",
    **dict.fromkeys(_GLSL, "Edit it, and give it to 'vkpulse run --replace'."),
}


def export(
    trace: Annotated[Path, typer.Argument(metavar="T.vkp", readable=False, help="A trace, or a snapshot.")],
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="OUT",
            readable=False,
            help="Its suffix picks the format. For a snapshot, a folder.",
        ),
    ],
    kernel: Annotated[str | None, kernel_option("The kernel for a shader file")] = None,
    explain: Annotated[
        list[Path] | None,
        typer.Option(metavar="K.vksnap", readable=False, help="For HTML: add this kernel's explanation and roofline."),
    ] = None,
    stage: StageOption = None,
) -> None:
    """Convert a trace for other tools, or a snapshot for editing.

    \b
    Examples:
      vkpulse export app.vkp -o app.html       # one page, for a bug report
      vkpulse export app.vkp -o app.pftrace    # a timeline for Perfetto
      vkpulse export app.vkp -o app.csv        # a row for each timed execution
      vkpulse export app.vkp -o app.parquet    # the same, for pandas or DuckDB
      vkpulse export app.vkp -o k.spv --kernel matmul
      vkpulse export app.vkp -o k.comp --kernel matmul  # as GLSL, to edit
      vkpulse export k.vksnap -o folder/       # GLSL and NumPy arrays
    """
    if explain and (output.suffix.lower() != ".html" or lazy.is_snapshot(trace)):
        raise VkpulseError("--explain adds to the page of a trace. Give a trace, and a name that ends in .html.", 2)
    if stage and kernel is None:
        raise VkpulseError("--stage goes with --kernel.", 2)
    if lazy.is_snapshot(trace):
        if kernel is not None:
            raise VkpulseError("a snapshot holds one kernel. Leave out --kernel.", 2)
        glsl = lazy.export_snapshot(lazy.open_snapshot(trace), output)
        hint(f"wrote {output}. Edit the GLSL, then run: {shlex.join(['vkpulse', 'bench', str(trace), str(glsl)])}")
        return
    if (kernel is not None) != (output.suffix.lower() in (".spv", *_GLSL)):
        raise VkpulseError(
            f"--kernel and a name that ends in .spv, {', '.join(_GLSL)} go together: they save that kernel's shader.", 2
        )

    opened = lazy.open_trace(trace)
    if output.exists() and output.samefile(trace):
        raise VkpulseError(f"{output} is the trace itself. Give -o another name.")
    if explain:
        lazy.write_html(opened, output, explain)
    else:
        for caveat in (
            lazy.export(opened, output) if kernel is None else lazy.write_shader(opened, kernel, output, stage)
        ):
            say(caveat)
    hint(f"wrote {output}. {_NEXT.get(output.suffix.lower(), '')}".strip())
