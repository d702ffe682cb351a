"""The bots, a module per family."""
