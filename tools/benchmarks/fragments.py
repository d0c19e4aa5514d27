"""--lines and --replace on a fragment shader, inside a program: counts, planted costs, slowdown and verdicts."""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import vkpulse
from benchmarks.lines import PLANTED
from benchmarks.running import print_heading, print_row
from support.probe_shaders import FOLDER, build
from support.programs import build_programs


def scene(folder: Path, side: int, frames: int, **defines: int) -> list[str]:
    (vertex := folder / "vertex.spv").write_bytes(build("layered.vert"))
    (fragment := folder / "fragment.spv").write_bytes(build("planted.frag", "-g", optimise=True, **defines))
    return [*map(str, (build_programs().scenarios, "shading", "classic", frames, vertex, fragment, side))]


def lines(folder: Path, side: int) -> Iterator[tuple[object, ...]]:
    cases = {"200 rounds": {"ROUNDS": 200}, "20 rounds": {"ROUNDS": 20}, "with discard": {"ROUNDS": 200, "KILL": 1}}
    for name, defines in cases.items():
        profile = vkpulse.lines("shade", scene(folder, side, 20, **defines)).line_profile
        assert profile
        found = {each.name: each for each in profile.functions if each.name in PLANTED}
        total = sum(each.share or 0 for each in found.values()) or 1
        shares = {function: (each.share or 0) / total for function, each in found.items()}
        rows = side - (side // 4 if "KILL" in defines else 1)
        yield (
            name,
            " : ".join(f"{100 * shares[function]:.1f}" for function in PLANTED),
            f"{100 * max(abs(shares[function] - share) for function, share in PLANTED.items()):.1f}",
            found["six"].calls == (side // 2 - 1) * rows,
            f"{profile.probes.slowdown:.2f}×" if profile.probes.slowdown else "unknown",
        )


def edits(folder: Path, side: int) -> Iterator[tuple[object, ...]]:
    for name, rounds in (("the same source", 200), ("half the rounds", 100)):
        command = scene(folder, side, 100, ROUNDS=200)
        # Another optimiser's code would take another time.
        (edit := folder / "edit.spv").write_bytes(build(FOLDER / "planted.frag", "-g", optimise=True, ROUNDS=rounds))
        (result,) = vkpulse.replace("shade", edit, command).replacements
        yield name, result.check, f"{result.ratio:.3f}" if result.ratio else "unknown", result.verdict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=1024, help="of the picture, a multiple of 4; 64 suits lavapipe")
    side = parser.parse_args().side
    with tempfile.TemporaryDirectory() as scratch:
        # All runs come first, since the program prints too.
        profiles, verdicts = [*lines(Path(scratch), side)], [*edits(Path(scratch), side)]
    print_heading("Planted 10 : 30 : 60", "Shares", "Error, points", "Count is exact", "Slowdown of the pass")
    for row in profiles:
        print_row(*row)
    print_heading("Edit", "Check", "Ratio of the pass's times", "Verdict")
    for row in verdicts:
        print_row(*row)


if __name__ == "__main__":
    main()
