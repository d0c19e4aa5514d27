"""What the verbs call, imported on first use: `lazy.analyse(trace)`.

Help and Tab completion load every verb, and `run` must start its program at once. NumPy, Rich and the features take
several times as long to import as all the rest, so verbs reach them only through this module.
"""
# mypy: implicit-reexport
# ruff: noqa: F401

import ast
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from msgspec import to_builtins
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TransferSpeedColumn
    from typer.completion import get_completion_inspect_parameters, shell_complete

    from vkpulse.analysis.phase import Phase
    from vkpulse.api import connect
    from vkpulse.children.running import Limits
    from vkpulse.export import export
    from vkpulse.export.html.explanation import explanation_page
    from vkpulse.export.html.export import write_html
    from vkpulse.export.prometheus.server import serving
    from vkpulse.export.prometheus.targets import WatchedTargets
    from vkpulse.export.prometheus.watcher import Settings as MetricsSettings
    from vkpulse.export.shader import write_shader
    from vkpulse.export.snapshot import export_snapshot
    from vkpulse.features.barriers.confirming import launch_confirming
    from vkpulse.features.bench.next_steps import after_bench
    from vkpulse.features.bench.session import bench
    from vkpulse.features.bench.summary import summary_of as bench_summary
    from vkpulse.features.bench.text import print_bench
    from vkpulse.features.board.samples import open_board_samples
    from vkpulse.features.board.text import board_json, print_board_report
    from vkpulse.features.board.verdict import judge_board
    from vkpulse.features.capture.launching import capture_launched
    from vkpulse.features.capture.tool import ToolOptions
    from vkpulse.features.capture.tools import tool_named
    from vkpulse.features.capture.transfer import make_folder
    from vkpulse.features.compile.from_trace import as_on_amd, kernel_of_trace
    from vkpulse.features.compile.investigation import Request as CompileRequest
    from vkpulse.features.compile.results import Investigation
    from vkpulse.features.compile.session import investigate
    from vkpulse.features.compile.summary import summary_of as compile_summary
    from vkpulse.features.counters.session import Sampling
    from vkpulse.features.demo.loop import announce, show_loop
    from vkpulse.features.diff.findings import diff
    from vkpulse.features.diff.text import diff_markdown, print_diff
    from vkpulse.features.doctor.installation import run_checks
    from vkpulse.features.doctor.process import check_process
    from vkpulse.features.explain.next_steps import after_launch, after_shader, after_snapshot
    from vkpulse.features.explain.results import explanation_json
    from vkpulse.features.explain.session import explain
    from vkpulse.features.explain.text import print_explanation
    from vkpulse.features.profile.analysis import analyse, open_for_report
    from vkpulse.features.profile.frame_list import print_frame_list
    from vkpulse.features.profile.json_report import report_json
    from vkpulse.features.profile.terminal import print_report, print_trials
    from vkpulse.features.replace.substitutes import Replacing
    from vkpulse.features.tune.results import Progress as TuneProgress
    from vkpulse.features.tune.results import tune_json
    from vkpulse.features.tune.session import tune
    from vkpulse.features.tune.text import print_tuning
    from vkpulse.gpu.snapshot import is_snapshot, open_snapshot
    from vkpulse.live.sessions import browse_trace, pick_and_watch, watch, watch_launched
    from vkpulse.shaders import Options as ShaderOptions
    from vkpulse.shaders import Source, read_source
    from vkpulse.shaders.commands import COMPILERS, TARGETS
    from vkpulse.shaders.entries import split_define
    from vkpulse.shaders.source import LANGUAGES
    from vkpulse.substitution.running import ReplaceRequest
    from vkpulse.target.discovery import running_programs
    from vkpulse.target.endpoints import is_loopback
    from vkpulse.target.feed import Feed
    from vkpulse.target.keys import make_keys
    from vkpulse.target.recording import Recording
    from vkpulse.target.selector import Selector
    from vkpulse.trace import open_trace
    from vkpulse.trials import lines_request, replace_request, result_of
else:

    def __getattr__(name: str) -> object:
        """Carries out the one import above that gives this name."""
        for home, entry in _IMPORTS:
            if name == (entry.asname or entry.name):
                return getattr(import_module(home), entry.name)
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")

    (_BLOCK,) = (node for node in ast.parse(Path(__file__).read_bytes()).body if isinstance(node, ast.If))
    _IMPORTS = [(statement.module, entry) for statement in _BLOCK.body for entry in statement.names]
