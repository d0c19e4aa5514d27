from typing import Any

import numpy as np
from typing_extensions import Buffer

RECORDS: dict[str, tuple[int, np.dtype[np.void]]]
ACCESS_ROWS: dict[str, np.dtype[np.void]]
STREAM_HEADER: np.dtype[np.void]
MAGIC: bytes
FORMAT_VERSION: int
PACKED_VERSION: int
GRID_WORDS: int
FIRST_OF_CALL: int
ALTERED: int
WAITS: int
BATCH_SERIALISED: int
HAS_FIRST_EXECUTION: int
ALONE: int
SERIALISED: int
COLD: int
FIRST_OF_SPAN: int
RAN: int
SKIPPED: int
MAYBE_SKIPPED: int
INDIRECT: int
CONDITIONAL: int

MESSAGES: dict[str, tuple[int, np.dtype[np.void]]]
MESSAGE_HEAD: np.dtype[np.void]
PROTOCOL_MAGIC: bytes
PROTOCOL_VERSION: int
LARGEST_REPLY: int
HAS_STRETCH: int
MORE: int
BY_SHAPE: int
BY_LABEL: int
EACH_KERNEL: int
PIECE_BYTES: int
SUBSTITUTE_HEAD: np.dtype[np.void]
REPLACE_QUESTION: np.dtype[np.void]
OUTPUT: np.dtype[np.void]
SHAPE_QUESTION: np.dtype[np.void]
SHAPE_ANSWER: np.dtype[np.void]
CHECKED: int
APPLIED: int
BEFORE_ORIGINAL: int
ONLY_ON_COPIES: int
ABILITIES: dict[str, int]

def decode(trace: Buffer) -> dict[str, Any]: ...
def decode_file(file: int, size: int, begin: int, end: int, memory: int, /) -> dict[str, Any]: ...
def thin_file(file: int, size: int, memory: int, /) -> list[list[bytes]]: ...
def group_by(keys: Any, values: Any, count: int, /) -> tuple[Any, Any]: ...
