"""The commands, and the one line that a mistake prints."""

import ast
import inspect
import math
import re
import shlex
import warnings
from collections.abc import Sequence
from typing import Any

import click

from manifold_plm.cli.models import fit, predict
from manifold_plm.data.columns import TextError
from manifold_plm.datasets import load_delays
from manifold_plm.errors import InputError, ManifoldPLMError, PluginError, PointError
from manifold_plm.geometry.protocol import HasCoordinateNames
from manifold_plm.geometry.registry import (
    available_manifolds,
    get_manifold,
    manifold_factory,
    provider,
)
from manifold_plm.model.fit_formula import fit_formula
lazy from manifold_plm.testing import NotVerifiedWarning, check_manifold

DEMO = "delay ~ humidity + airport + polar(wind_dir, wind_speed, period=360)"
FAILED, MISTAKE, NOT_VERIFIED, INTERRUPTED = 1, 2, 3, 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _say("Warning", message)
        try:
            return commands.main(arguments, "manifold-plm", standalone_mode=False) or 0
        except click.exceptions.NoArgsIsHelpError as error:
            click.echo(error.format_message())
        except click.ClickException as error:
            _say("Error", error.format_message())
        except TextError as error:
            _say("Error", f"{error.cause} {_text_remedy(str(error.value))}")
        except PointError as error:
            _say("Error", f"{error} To mark a code as missing, pass --na COLUMN=CODE.")
        except (ManifoldPLMError, ImportError, OSError) as error:
            _say("Error", error)
        except MemoryError:
            _say("Error", "Out of memory. Use fewer rows or covariates.")
        except click.Abort:
            return INTERRUPTED
    return MISTAKE


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="manifold-plm")
def commands() -> None:
    """Robust partly linear regression, y = x'b + g(t) + error, with t on a manifold."""


commands.add_command(fit)
commands.add_command(predict)


@commands.command()
def demo() -> None:
    """Fit the bundled data: flight delays and weather in New York."""
    click.echo(f"Daily mean departure delay, in minutes, at New York's airports in 2013\n{DEMO}\n")
    click.echo(fit_formula(DEMO, load_delays(), time="date").summary())


@commands.command("list")
def list_manifolds() -> None:
    """Show each manifold with its options, coordinates and providing package."""
    for name in available_manifolds():
        click.echo(f"{name}  (from {provider(name) or 'register_manifold'})")
        for line in _describe(name):
            click.echo(f"    {line}")


@commands.command()
@click.argument("name")
@click.argument("options", nargs=-1)
def check(name: str, options: tuple[str, ...]) -> int:
    """Run the conformance kit on the manifold NAME, with OPTIONS such as period=360.

    The exit status is 0 if it is verified, 1 if a law fails, and 3 if its geometry could not
    be checked.
    """
    manifold = get_manifold(name, **dict(map(_option, options)))
    warnings.simplefilter("ignore", NotVerifiedWarning)  # the report says so
    try:
        click.echo(report := check_manifold(manifold))
    except AssertionError as failure:
        click.echo(failure)
        return FAILED
    return 0 if report.verified else NOT_VERIFIED


def _describe(name: str) -> list[str]:
    try:
        factory, coordinates = manifold_factory(name), _coordinates(name)
    except PluginError as error:
        return [f"unavailable: {error}"]
    parameters = inspect.signature(factory).parameters.values()
    options = [p.name if p.default is p.empty else f"{p.name}={p.default!r}" for p in parameters]
    return [
        *(inspect.getdoc(factory) or "").splitlines()[:1],
        f"options: {', '.join(options).replace(repr(math.tau), '2*np.pi') or 'none'}",
        f"coordinates: {coordinates}",
    ]


def _coordinates(name: str) -> str:
    try:
        manifold = get_manifold(name)
    except InputError:  # it has an option without a default
        return "depend on the options"
    if isinstance(manifold, HasCoordinateNames):
        return ", ".join(manifold.coordinate_names)
    return f"{manifold.n_coords} numbers"


def _option(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"Write an option as NAME=VALUE, such as period=360, not {text!r}.")
    try:
        return key, ast.literal_eval(value)
    except ValueError, SyntaxError:
        return key, value


def _text_remedy(value: str) -> str:
    if re.fullmatch(r"[-+−]?[\d.,'\s]*\d[\d.,'\s]*([eE][-+]?\d+)?", value):
        return "Say how numbers are written, as in --decimal , or --thousands , or correct it."
    return f"Correct it, or pass --na {shlex.quote(value)} if it marks a missing value."


def _say(kind: str, message: object) -> None:
    click.echo(f"{kind}: {' '.join(str(message).splitlines())}", err=True)
