"""How closely `auto` knows llama.cpp's top share. It needs llama-bench and a model."""

import argparse
import json
import subprocess

import numpy as np

from benchmarks.running import environment_for, latest_report, print_heading, print_row


def measured_time(command: list[str], timing: str | None) -> int:
    """By llama-bench's own clock, which leaves out loading and warming up."""
    output = subprocess.run(command, env=environment_for(timing), stdout=subprocess.PIPE, check=True).stdout
    (result,) = json.loads(output)
    return int(sum(result["samples_ns"]))


def measure(name: str, command: list[str], runs: int) -> None:
    times, shares, widths = [], [], []
    measured_time(command, None)  # fills the driver's cache with the pipelines that this length needs
    for _ in range(runs):
        times.append(measured_time(command, "auto"))
        top = latest_report().devices[0].kernels[0]
        low, high = top.share_interval or (0, 0)
        shares.append(top.share or 0)
        widths.append(100 * (high - low) / 2)
    # The truth is unknown, so the mean of all runs stands in for it.
    held = np.sum(100 * abs(np.subtract(shares, np.mean(shares))) <= widths)
    print_row(
        name,
        f"{np.median(times) / 1e9:.2f} s",
        f"{min(shares):.1%} to {max(shares):.1%}",
        f"±{np.median(widths):.1f}; ±{max(widths):.1f}",
        f"{held} of {runs}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a GGUF file")
    parser.add_argument("--program", default="llama-bench")
    parser.add_argument("--runs", type=int, default=8)
    parser.add_argument("--tokens", type=int, nargs="*", default=[700], help="to generate, a row for each")
    parser.add_argument("--prompts", type=int, default=70, help="of 512 tokens; may be 0")
    arguments = parser.parse_args()

    command = [arguments.program, "-m", arguments.model, "-ngl", "99", "-o", "json"]
    options = {f"generating {tokens} tokens": f"-p 0 -n {tokens} -r 1" for tokens in arguments.tokens}
    if arguments.prompts:
        options[f"{arguments.prompts} prompts"] = f"-p 512 -n 0 -r {arguments.prompts}"
    print_heading("Work", "Time", "Top share", "Its median and widest interval", "Holds the mean")
    for name, own in options.items():
        measure(name, [*command, *own.split()], arguments.runs)


if __name__ == "__main__":
    main()
