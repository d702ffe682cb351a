"""Importing this module registers every bot."""

import beam_rda.archive.bots
import beam_rda.bots
import beam_rda.eqr.bots
import beam_rda.hub.bots
import beam_rda.launch.control
import beam_rda.streams.bots  # noqa: F401
