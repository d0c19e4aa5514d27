"""Has a running program's layer run other shaders in a kernel's place: with probes, or as the user edited it."""
