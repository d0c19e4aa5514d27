"""What `auto` costs llama.cpp, and how closely it then knows the top share. It needs llama-bench and a model."""

import argparse
import json
import os
import random
import subprocess

from benchmarks.running import (
    environment_for,
    latest_report,
    mean_and_margin,
    print_heading,
    print_row,
    stated_over_true,
)


def measured_time(command: list[str], timing: str | None) -> int:
    """By llama-bench's own clock, which leaves out loading and warming up."""
    output = subprocess.run(command, env=environment_for(timing), stdout=subprocess.PIPE, check=True).stdout
    (result,) = json.loads(output)
    return int(sum(result["samples_ns"]))


def measure(name: str, command: list[str], runs: int) -> None:
    times, ratios, stated, shares, widths = [], [], [], [], []
    measured_time(command, None)  # fills the driver's cache with the pipelines that this length needs
    for _ in range(runs):
        took = {}
        for timing in random.sample([None, "auto"], 2):
            took[timing] = measured_time(command, timing)
        report = latest_report()
        top = report.devices[0].kernels[0]
        low, high = top.share_interval or (0, 0)
        times.append(took[None])
        ratios.append(took["auto"] / took[None])
        stated.append(report.cost.time / took[None])
        shares.append(top.share or 0)
        widths.append((high - low) / 2)
    mean, margin = mean_and_margin(ratios)
    share = mean_and_margin(shares)[0]
    # The truth is unknown, so the mean of all runs stands in for it.
    held = sum(abs(own - share) <= width for own, width in zip(shares, widths, strict=True))
    print_row(
        name,
        f"{min(times) / 1e9:.2f} s",
        f"{mean:.3f} ± {margin:.3f}",
        stated_over_true(stated, ratios),
        f"{share:.1%} ±{100 * max(widths):.1f}",
        f"{held} of {runs}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a GGUF file")
    parser.add_argument("--program", default="llama-bench")
    parser.add_argument("--runs", type=int, default=8)
    parser.add_argument("--tokens", type=int, nargs="*", default=[512, 1536], help="to generate, a row for each")
    parser.add_argument("--prompts", type=int, default=100, help="of 512 tokens; may be 0")
    arguments = parser.parse_args()

    # Which cores a run lands on moves its time by more than the layer does.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-4:])
    command = [arguments.program, "-m", arguments.model, "-ngl", "99", "-o", "json"]
    options = {f"generating {tokens} tokens": f"-p 0 -n {tokens} -r 1" for tokens in arguments.tokens}
    if arguments.prompts:
        options[f"{arguments.prompts} prompts"] = f"-p 512 -n 0 -r {arguments.prompts}"
    print_heading(
        "Work",
        "Bare",
        "`auto`",
        "Stated over true cost, with warming up",
        "Top share, widest interval",
        "Holds the mean",
    )
    for name, own in options.items():
        measure(name, [*command, *own.split()], arguments.runs)


if __name__ == "__main__":
    main()
