"""CFXQL: the filter language, and the parameters of a step, which share its grammar."""

from beam_rda.languages.cfxql.predicates import Scope
from beam_rda.languages.cfxql.syntax import Parameter, Query, parse, parse_parameters

__all__ = ["Parameter", "Query", "Scope", "parse", "parse_parameters"]
