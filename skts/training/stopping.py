"""Telling a callback's wish to stop from Ctrl-C. By skorch's convention, both are a ``KeyboardInterrupt``."""

import dis
import signal
import traceback


def asks_to_stop(interrupt: KeyboardInterrupt) -> bool:
    """Whether a ``raise`` statement outside a signal handler made the exception.

    Python's own handler of Ctrl-C has no frame, so its exception begins at whichever instruction was running.
    """
    last = interrupt.__traceback__
    assert last is not None
    while last.tb_next is not None:
        last = last.tb_next
    if dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] != "RAISE_VARARGS":
        return False
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    functions = [getattr(handler, "func", handler) for handler in handlers]  # asyncio's is a partial
    codes = [getattr(function, "__code__", None) for function in functions]
    return not any(frame.f_code in codes for frame, _ in traceback.walk_tb(interrupt.__traceback__))
