"""What every command shares: ``DESIGN``, ``--set``, ``--json`` and the exit status."""

import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import wraps
from typing import Any

import click


@dataclass(frozen=True)
class Outcome:
    """A command's result, for scripts and for people. ``passed=False`` exits with 1."""

    data: dict[str, Any]
    text: str
    passed: bool = True


force_option = click.option("--force", is_flag=True, help="Replace files that are in the way.")


def plain_command(function: Callable[..., Outcome]) -> click.Command:
    """Make a command of ``function(settings, ...)``; ``settings`` holds each ``--set``."""

    @click.command()
    @click.option(
        "--set", "settings", multiple=True, metavar="SECTION.KEY=VALUE", help="Change a design key."
    )
    @click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
    @wraps(function)
    def command(as_json: bool, **options: Any) -> None:
        # A user's plant may print; standard output is for the result alone.
        with redirect_stdout(sys.stderr):
            outcome = function(**options)
        click.echo(json.dumps(outcome.data, default=str) if as_json else outcome.text)
        if not outcome.passed:
            sys.exit(1)

    return command


def design_command(function: Callable[..., Outcome], default: str = "cartpole") -> click.Command:
    """Make a command of ``function(design, ...)``, which gets the loaded design."""

    @click.argument("design", default=default)
    @wraps(function)
    def with_design(design: str, settings: tuple[str, ...], **options: Any) -> Outcome:
        from accel.design import load_design

        return function(load_design(design, settings), **options)

    return plain_command(with_design)
