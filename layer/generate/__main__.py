"""Generates all that the Vulkan registry describes: `python -m generate FOLDER`."""

import sys
from pathlib import Path

from generate.arguments import write_arguments
from generate.headers import write_headers
from generate.tables import write_tables

write_headers(Path(sys.argv[1]))
write_tables(Path(sys.argv[1]) / "registry.h")
write_arguments(Path(sys.argv[1]) / "arguments.h")
