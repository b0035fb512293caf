"""The ``manifold-plm`` command."""

from manifold_plm.cli.commands import main

__all__ = ["main"]
