"""Acts when one of pyopencl's objects dies. A `__del__` added to its class would never be called."""

import gc
import signal
import weakref
from _thread import interrupt_main
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from clshim._shim import recorder


class Finaliser:
    """Lives in the object's dictionary. Set `action` to None to disarm it."""

    __slots__ = ("action",)

    def __init__(self, owner: Any, action: Callable[[], None]) -> None:
        self.action: Callable[[], None] | None = action
        vars(owner)["_clshim"] = self

    # The default argument is still there at interpreter shutdown, when module globals may not be.
    def __del__(self, recorder: Any = recorder) -> None:
        try:
            if self.action is not None and recorder.active:
                _act(self.action)
        except KeyboardInterrupt:
            # Python would print and drop it. Unpacking raises it anew without a call instruction, after
            # which the interpreter would deliver it right here again.
            (_,) = map(interrupt_main, [signal.SIGINT])


def when_dropped(array: Any, action: Callable[[], None]) -> None:
    """For a NumPy array, which has no dictionary. It still holds its base while `action` runs."""
    holder = SimpleNamespace()
    Finaliser(holder, action)
    weakref.finalize(array, vars(holder).clear).atexit = False


def _act(action: Callable[[], None]) -> None:
    # In pyopencl 2022.3 a dying object is still tracked, and a collection now would free it twice.
    collecting = gc.isenabled()
    gc.disable()
    try:
        action()
    except Exception as error:
        recorder.fault(error)
    finally:
        if collecting:
            gc.enable()
