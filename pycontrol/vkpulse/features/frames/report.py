"""Frames and geometry in a report."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import structs

from vkpulse.analysis.analysed import AnalysedTrace
from vkpulse.analysis.results import Json, KernelFigures, joined, without
from vkpulse.features.draws.text import costliest, culprit
from vkpulse.features.frames.analysis import analyse_frames
from vkpulse.features.frames.findings import (
    frame_advice,
    frame_notes,
    frame_remedies,
    geometry_advice,
    limiting_side,
    verdict,
)
from vkpulse.features.frames.geometry import GeometryResult, analyse_geometry
from vkpulse.features.frames.results import KEYS, FramesResult
from vkpulse.features.frames.tables import print_frames, print_geometry
from vkpulse.render.advice import Advice
from vkpulse.render.page import Page
from vkpulse.trace.qt import is_qt


class Drawing(NamedTuple):
    frames: FramesResult | None
    geometry: GeometryResult | None


def analyse(analysed: AnalysedTrace, kernels: list[KernelFigures], narrowed: bool) -> Drawing:
    trace, window = analysed.trace, (analysed.phase.start, analysed.phase.end)
    frames = analyse_frames(trace, trace.frames, analysed.timeline, window) if trace.frames else None
    if frames and not narrowed:
        frames = with_culprit(frames, kernels)
    if not trace.geometry:
        return Drawing(frames, None)
    listed = {id(figures.kernel) for figures in kernels}
    is_listed = np.array([id(kernel) in listed for kernel in trace.kernels], bool)
    geometry = analyse_geometry(trace, trace.geometry, window, is_listed, frames)
    if narrowed:  # some passes do not add up to a frame
        geometry = replace(geometry, frame=None)
    return Drawing(frames, replace(geometry, advice=geometry_advice(geometry)))


def with_culprit(frames: FramesResult, kernels: Sequence[KernelFigures]) -> FramesResult:
    top = costliest([figures for figures in kernels if figures.kernel.gpu == frames.gpu])
    if not top or limiting_side(frames) != "gpu":
        return structs.replace(frames, pipeline=None, culprit="")
    words = culprit(top, is_qt=is_qt(use.name for use in frames.threads))
    return structs.replace(frames, pipeline=top.kernel.id, culprit=words)


def show(page: Page, drawing: Drawing, detailed: bool) -> None:
    frames, geometry = None if detailed else drawing.frames, drawing.geometry
    if frames:
        page.paragraph(verdict(frames), "bold")
    for sentence in (frame_notes(frames) if frames else []) + (geometry.advice if geometry else []):
        page.paragraph(sentence, bullet="- ")
    if frames:
        print_frames(page, frames)
    if geometry:
        print_geometry(page, geometry)


def advise(drawing: Drawing) -> list[Advice]:
    return [*map(Advice, frame_remedies(drawing.frames))] if drawing.frames else []


def json_keys(drawing: Drawing) -> Json:
    return joined(frames=drawing.frames and _summary(drawing.frames), geometry=drawing.geometry)


def _summary(frames: FramesResult) -> Json:
    own = without(frames, "culprit", "gpu", "process", "software", "table", "bounds", "spreads")
    spreads = {key: frames.spreads.get(column) for column, key in KEYS.items()}
    return joined(own, spreads, finding=verdict(frames), advice=frame_advice(frames))
