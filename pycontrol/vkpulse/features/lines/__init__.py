"""The line profile of --lines: what each function, loop, barrier and line of a kernel costs."""
