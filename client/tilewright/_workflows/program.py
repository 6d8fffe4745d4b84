"""Runs a user's program so that every Python process in it calls us first."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from tilewright._runtime.start_up import start_up_variables
from tilewright_core.errors import InputError

_FROM_TERMINAL = (signal.SIGINT, signal.SIGQUIT)
_PASSED_ON = (*_FROM_TERMINAL, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
_PR_SET_PDEATHSIG = 1


def run_program(
    command: Sequence[str],
    calls: Sequence[str],
    variables: Mapping[str, str],
    output_to_stderr: bool = False,
) -> int:
    """Waits for the program, and returns its exit status, or minus the signal that ended it.

    It has this process's input, output and other open files, and gets the signals sent here.

    Args:
        calls: Each is `module:function`, and is called with no arguments as a Python starts.
        variables: Added to the program's environment.
    """
    if not command:
        raise InputError("Name the program to run after `--`, as in: -- python serve.py")
    program: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def pass_on(number: int, _: object) -> None:
        if program is None:
            early.append(number)
        elif number not in _FROM_TERMINAL or not _has_terminal():  # Which tells the program itself.
            program.send_signal(number)

    # A signal that came in ignored, as under nohup, stays so for the program.
    numbers = [number for number in _PASSED_ON if signal.getsignal(number) != signal.SIG_IGN]
    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, pass_on) for number in numbers if is_main}
    try:
        try:
            program = subprocess.Popen(
                command,
                env=os.environ | start_up_variables(calls) | dict(variables),
                stdout=2 if output_to_stderr else None,
                close_fds=False,
                preexec_fn=_ending_with_us(),
            )
        except OSError as error:
            advice = f" Try: -- python {command[0]}" if command[0].endswith(".py") else ""
            raise InputError(f"Cannot run {command[0]}: {error.strerror}.{advice}") from None
        for arrived in early:
            program.send_signal(arrived)
        return program.wait()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def end_as(status: int) -> int:
    """Ends this process by the signal that ended the program, or returns the exit status."""
    if status >= 0:
        return status
    import resource

    sys.stdout.flush()
    sys.stderr.flush()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Ours would overwrite the program's core.
    with suppress(OSError, ValueError):  # SIGKILL has no handler to reset.
        signal.signal(-status, signal.SIG_DFL)
    os.kill(os.getpid(), -status)
    return 128 - status


def _has_terminal() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def _ending_with_us() -> Callable[[], object] | None:
    """SIGKILL cannot be passed on, so Linux is asked to send it."""
    prctl = getattr(ctypes.CDLL(None), "prctl", None)
    return prctl and (lambda: prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL)))
