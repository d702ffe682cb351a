"""`python -m beam_rda`."""

from beam_rda.cli import app
from beam_rda.process import main

main(lambda: app(prog_name="python -m beam_rda"))
