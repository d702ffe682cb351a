"""Importing this module registers the hub's bots."""
