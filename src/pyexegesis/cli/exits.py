"""How a command ends. Python and click exit 1 on a failure, which here would mean "new findings"."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

import click

from pyexegesis.core.files import protecting
from pyexegesis.core.processes import Stopped, unwinding_on_signals
from pyexegesis.core.window import shown_on
from pyexegesis.errors import InputError, PyexegesisError, printable

INTERNAL_ERROR = os.EX_SOFTWARE
_SIGNALLED = 128  # a shell adds the signal's number to this
_LONGEST_CAUSE = 500  # an unexpected error may quote a whole input


def say(message: str) -> None:
    """A log that cannot be written must not end a run, or change its exit code."""
    with suppress(OSError):
        if sys.stderr and sys.stderr.isatty():
            from pyexegesis.formats.wrapping import wrapped

            with shown_on(sys.stderr):
                message = wrapped(message)
        click.echo(message, err=True)


class EntryPoint(click.Command):
    """Every failure ends in a message and an exit code, and no output replaces an input."""

    def main(self, *args: Any, **kwargs: Any) -> Any:
        try:
            with self._explained(), unwinding_on_signals(), protecting():
                return super().main(*args, **kwargs)
        finally:
            _discard_unwritten()

    # click's `main` would turn an interruption or a closed pipe in these two into exit 1.
    def make_context(self, *args: Any, **kwargs: Any) -> click.Context:
        with self._explained():
            return super().make_context(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        with self._explained():
            return super().invoke(ctx)

    def fail(self, message: str, exit_code: int) -> NoReturn:
        say(f"Error: {message}")
        sys.exit(exit_code)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (click.exceptions.Exit, click.UsageError):
            raise
        except (KeyboardInterrupt, click.Abort) as error:
            say(_with_notes("Interrupted.", error))
            sys.exit(_SIGNALLED + (error.args[0] if type(error) is Stopped else signal.SIGINT))
        except BrokenPipeError:
            sys.exit(_SIGNALLED + signal.SIGPIPE)
        except PyexegesisError as error:
            self.fail(_with_notes(str(error), error), error.exit_code)
        except MemoryError as error:
            error.__traceback__ = None  # its frames hold the memory that the message needs
            self.fail("out of memory; raise the limit, or give less at once", InputError.exit_code)
        except OSError as error:
            self.fail(printable(str(error)), InputError.exit_code)
        except Exception as error:
            self.fail(_bug_report(error), INTERNAL_ERROR)


def _with_notes(message: str, error: BaseException) -> str:
    return "\n".join([message, *getattr(error, "__notes__", ())])


def _bug_report(error: Exception) -> str:
    if sys.flags.dev_mode:
        sys.excepthook(type(error), error, error.__traceback__)
    return (
        f"internal error: {type(error).__name__}: {printable(str(error))[:_LONGEST_CAUSE]}; "
        "please report it, with the details that PYTHONDEVMODE=1 adds"
    )


def _discard_unwritten() -> None:
    """What a failed write has left in a buffer would fail again as the interpreter exits, with code 120."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
