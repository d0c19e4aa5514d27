import typer


def doctor() -> None:
    """Check what works here, and say how to fix the rest.

    The status is 1 if something keeps vkpulse from profiling.

    \b
    Example:
      vkpulse doctor
    """
    import textwrap

    from vkpulse.commands.checks import Verdict, run_checks
    from vkpulse.reports.text import printable
    from vkpulse.target.environment import inherited_environment

    failed = False
    for check in run_checks(inherited_environment()):
        failed |= check.verdict is Verdict.FAIL
        margin = f"{check.verdict.value:<6}{check.subject:<13}"
        for text in filter(None, (check.finding, check.remedy)):
            for line in textwrap.wrap(
                printable(text), 80 - len(margin), break_long_words=False, break_on_hyphens=False
            ):
                print(margin + line, flush=True)
                margin = " " * len(margin)
    raise typer.Exit(1 if failed else 0)
