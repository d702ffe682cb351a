"""The bots, a module for each family. Importing this package registers them all."""

from beam_rda.bots import (  # noqa: F401
    aggregation,
    checksums,
    columns,
    comparing,
    computing,
    conversion,
    dedup,
    describing,
    dns,
    enrichment,
    extraction,
    filters,
    geo,
    integrity,
    masking,
    nlp,
    pacing,
    reshaping,
    rows,
    strings,
)
from beam_rda.files import datasets, loadfile, savefile  # noqa: F401
