"""The command line: one file for each verb, which parses, calls a feature and prints.

Help and Tab completion load the verbs' files, and `run` must start its program at once. NumPy, Rich and the features
take several times as long to import as all the rest, so a verb imports them under `deferred_imports`.
"""

import builtins
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from types import SimpleNamespace
from typing import Any


class _Deferred:
    def __init__(self, module: str, name: str) -> None:
        self._module, self._name = module, name

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self._load()(*arguments, **options)

    def __iter__(self) -> Iterator[Any]:
        yield from self._load()

    def _load(self) -> Any:
        return getattr(import_module(self._module), self._name)


@contextmanager
def deferred_imports() -> Iterator[Callable[[], object]]:
    """Inside, `from module import name` imports nothing until the name is called or iterated over.

    No other use of the name works: an exception to catch, an enum or a constant needs an ordinary import.
    Yields a function that imports the modules at once. Only for the top of a verb's file, where no other thread runs.
    """
    modules: list[str] = []

    def defer(module: str, _globals: object, _locals: object, names: Sequence[str], _level: int) -> SimpleNamespace:
        modules.append(module)
        return SimpleNamespace(**{name: _Deferred(module, name) for name in names})

    ordinary = builtins.__import__
    try:
        builtins.__import__ = defer  # type: ignore[assignment]
        yield lambda: [import_module(module) for module in modules]
    finally:
        builtins.__import__ = ordinary
