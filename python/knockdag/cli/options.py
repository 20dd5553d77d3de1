"""The kinds of options that several commands have."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import click

Decorator = Callable[[Callable[..., None]], Callable[..., None]]

FILE = click.Path(path_type=Path)
threads_option = click.option(
    "--threads", type=click.IntRange(1), metavar="N", help="By default, all."
)

# Where an option of Python is not spelled as it is here.
_FLAGS = {"aliases": "--alias", "nodes": "--names"}


def together(*options: Decorator) -> Decorator:
    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def list_option(*flags: str, metavar: str, help: str) -> Decorator:
    """An option that may be repeated, or hold several names with commas between them."""

    def split(context: object, parameter: object, values: tuple[str, ...]) -> list[str] | None:
        return [name for value in values for name in re.split(r",(?! )", value)] or None

    return click.option(*flags, metavar=f"{metavar},...", multiple=True, callback=split, help=help)


@contextlib.contextmanager
def options_as_flags(names: list[str]) -> Iterator[None]:
    """Spell the options in an error as the command line does."""
    from knockdag.support.checks import InputError
    from knockdag.support.resources import TooLargeError

    try:
        yield
    except (InputError, TooLargeError) as error:
        option = re.compile(rf"(?<![\w'])({'|'.join(names)})=(?=[ ,;)']|$)")
        message = option.sub(lambda found: _FLAGS.get(found[1], f"--{found[1]}"), str(error))
        raise type(error)(re.sub(r"(--\w+)''", r"\1 ''", message)) from error
