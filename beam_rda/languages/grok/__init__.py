"""Grok patterns with Logstash's semantics, matched against a whole column at a time."""

from beam_rda.languages.grok.library import Library
from beam_rda.languages.grok.matcher import Matcher

__all__ = ["Library", "Matcher"]
