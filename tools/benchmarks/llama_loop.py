"""A real program for the benchmarks: llama.cpp decodes some tokens again and again. It is paced as the workload is.

Its arguments are a GGUF file and the number of tokens: 1 generates, and 512 is a prompt.
It uses the libllama of llama-bench.
"""

import json
import shutil
import sys
import time
import zlib
from ctypes import CDLL, CFUNCTYPE, POINTER, Structure, c_float, c_int32, c_uint64, c_void_p
from itertools import chain
from pathlib import Path

import numpy as np

CONTEXT = 512  # llama.cpp's default
SILENCE = CFUNCTYPE(None)(lambda: None)


class Opaque(Structure):
    """Holds any of the structures that libllama returns and takes back, whose members change with each version."""

    _fields_ = (("words", c_uint64 * 64),)


class Pointer(c_void_p):
    """ctypes would turn its base class into an int, and pass that on in 32 bits."""


class Model:
    def __init__(self, path: str, tokens: int) -> None:
        bench = shutil.which("llama-bench") or sys.exit("llama-bench is not on the PATH")
        self._llama = llama = CDLL(str(Path(bench).resolve().parents[1] / "lib/libllama.so.0"))
        for name in ("model_default_params", "context_default_params", "batch_get_one"):
            getattr(llama, f"llama_{name}").restype = Opaque
        for name in ("model_load_from_file", "init_from_model", "get_memory", "model_get_vocab"):
            getattr(llama, f"llama_{name}").restype = Pointer
        llama.llama_get_logits_ith.restype = POINTER(c_float)

        llama.llama_log_set(SILENCE, None)
        llama.llama_backend_init()
        model = llama.llama_model_load_from_file(path.encode(), llama.llama_model_default_params())
        self._context = llama.llama_init_from_model(model, llama.llama_context_default_params())
        if not self._context:
            sys.exit(f"llama.cpp refused {path}")
        llama.llama_set_n_threads(self._context, 1, 1)
        self._words = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))
        self._tokens, self._used = (c_int32 * tokens)(*range(tokens)), 0

    def decode(self, times: int) -> dict[str, object]:
        llama, count, began = self._llama, len(self._tokens), time.perf_counter_ns()
        for _ in range(times):
            if self._used + count > CONTEXT:
                llama.llama_memory_clear(llama.llama_get_memory(self._context), False)
                self._used = 0
            if llama.llama_decode(self._context, llama.llama_batch_get_one(self._tokens, count)):
                sys.exit("llama.cpp could not decode")
            llama.llama_synchronize(self._context)
            self._used += count
        took = time.perf_counter_ns() - began
        logits = np.ctypeslib.as_array(llama.llama_get_logits_ith(self._context, -1), (self._words,))
        return {"wall_ns": took, "checksum": zlib.crc32(logits.tobytes()), "sample": logits[:64].tolist()}


loaded = Model(sys.argv[1], int(sys.argv[2]))
loaded.decode(1)  # compiles, as llama-bench's untimed warm-up does
for repeats in chain([1], map(int, sys.stdin)):
    print(json.dumps(loaded.decode(repeats)), flush=True)
