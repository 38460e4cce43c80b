"""The engine's matrix products are small or thin, so BLAS threads only cost time, most of all on a busy machine."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

import numpy  # noqa: F401  (loads the BLAS that is looked for below)
from threadpoolctl import ThreadpoolController

_P = ParamSpec("_P")
_R = TypeVar("_R")
_LIBRARIES = ThreadpoolController().select(user_api="blas").lib_controllers


def on_one_thread(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """The caller's own setting is put back afterwards. threadpoolctl's decorator is too slow to use at every step."""

    @wraps(function)
    def limited(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        threaded = [(library, count) for library in _LIBRARIES if (count := library.get_num_threads() or 1) > 1]
        for library, _ in threaded:
            library.set_num_threads(1)
        try:
            return function(*args, **kwargs)
        finally:
            for library, count in threaded:
                library.set_num_threads(count)

    return limited
