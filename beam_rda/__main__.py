"""`python -m beam_rda`."""

from beam_rda.cli import main

main("python -m beam_rda")
