"""Importing this module registers the hub's bots."""

from beam_rda.hub import tables, writing  # noqa: F401
