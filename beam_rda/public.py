"""The names of the `beam_rda` package."""

from beam_rda.archive.exporting import ArchiveExport
from beam_rda.archive.extracting import ArchiveExtract, LogarchiveReplay
from beam_rda.archive.places import CreateLogarchiveRepo
from beam_rda.archive.writing import ArchiveWrite, LogarchiveSave
from beam_rda.bots.aggregation import GroupBy, Hist, HistGroupby
from beam_rda.bots.checksums import AddChecksum, VerifyChecksum
from beam_rda.bots.columns import (
    AddMissingColumns,
    DropNullColumns,
    FixColumns,
    FixNull,
    FixNullRegex,
    MergeColumns,
    RenameColumns,
    SelectColumns,
)
from beam_rda.bots.comparing import Diff
from beam_rda.bots.computing import Eval, Map
from beam_rda.bots.conversion import ChangeTimeFormat, ReplaceData, ToType
from beam_rda.bots.dedup import Dedup
from beam_rda.bots.describing import Metadata
from beam_rda.bots.dns import DnsIpToName, DnsNameToIp
from beam_rda.bots.edges import FromRows, ToRows
from beam_rda.bots.enrichment import Enrich, EnrichUsingIpCidr, EnrichUsingRuleDict
from beam_rda.bots.extraction import Extract, Grok, ParseKv
from beam_rda.bots.filters import Filter, FilterUsingDict, RecallQuery, SafeFilter, TimeFilter
from beam_rda.bots.geo import Lookup
from beam_rda.bots.integrity import CheckColumns, CheckIntegrity, ValidateData
from beam_rda.bots.masking import Mask, Pseudonymize, Redact
from beam_rda.bots.nlp import AnalyzeSentiment, ExtractKeywords, ExtractNamedEntities, Summarize
from beam_rda.bots.pacing import Gc, SetTracingContext, Sleep
from beam_rda.bots.reshaping import Explode, ExplodeJson, Implode, Melt, Transpose
from beam_rda.bots.rows import AddRow, DropNull, Empty, Head, Sample, Sort, Tail
from beam_rda.bots.strings import CopyColumns, ManipulateString, StringToColumns, ToJson
from beam_rda.bots.windows import WindowBy
from beam_rda.core.parameters import Column, Columns
from beam_rda.core.positions import Commit
from beam_rda.core.shapes import KeyedBot, RowBot, TwoPassBot, ValueBot, WholeBot
from beam_rda.eqr.routing import Apply, Route
from beam_rda.errors import (
    ColumnError,
    DatabaseError,
    FileError,
    InventoryError,
    LimitError,
    ParameterError,
    PipelineError,
    RdaError,
    RowError,
    RunnerError,
    StreamError,
)
from beam_rda.files.datasets import Concat, ConcatInputDataset, Recall, Save
from beam_rda.files.loadfile import LoadFile
from beam_rda.files.savefile import SaveFile
from beam_rda.hub.tables import HubQuery, HubRetain
from beam_rda.hub.writing import HubWrite
from beam_rda.launch.graph import Steps
from beam_rda.launch.library import collect, inventory_of, run, run_ruleset
from beam_rda.streams.persistent.bots import CreatePersistentStream, PstreamDeleteDataByQuery, QueryPersistentStream
from beam_rda.streams.reading import ReadStream
from beam_rda.streams.writing import WriteStream
from beam_rda.values.columns import get, put
from beam_rda.values.hidden import flag

__all__ = [
    "AddChecksum",
    "AddMissingColumns",
    "AddRow",
    "AnalyzeSentiment",
    "Apply",
    "ArchiveExport",
    "ArchiveExtract",
    "ArchiveWrite",
    "ChangeTimeFormat",
    "CheckColumns",
    "CheckIntegrity",
    "Column",
    "ColumnError",
    "Columns",
    "Commit",
    "Concat",
    "ConcatInputDataset",
    "CopyColumns",
    "CreateLogarchiveRepo",
    "CreatePersistentStream",
    "DatabaseError",
    "Dedup",
    "Diff",
    "DnsIpToName",
    "DnsNameToIp",
    "DropNull",
    "DropNullColumns",
    "Empty",
    "Enrich",
    "EnrichUsingIpCidr",
    "EnrichUsingRuleDict",
    "Eval",
    "Explode",
    "ExplodeJson",
    "Extract",
    "ExtractKeywords",
    "ExtractNamedEntities",
    "FileError",
    "Filter",
    "FilterUsingDict",
    "FixColumns",
    "FixNull",
    "FixNullRegex",
    "FromRows",
    "Gc",
    "Grok",
    "GroupBy",
    "Head",
    "Hist",
    "HistGroupby",
    "HubQuery",
    "HubRetain",
    "HubWrite",
    "Implode",
    "InventoryError",
    "KeyedBot",
    "LimitError",
    "LoadFile",
    "LogarchiveReplay",
    "LogarchiveSave",
    "Lookup",
    "ManipulateString",
    "Map",
    "Mask",
    "Melt",
    "MergeColumns",
    "Metadata",
    "ParameterError",
    "ParseKv",
    "PipelineError",
    "Pseudonymize",
    "PstreamDeleteDataByQuery",
    "QueryPersistentStream",
    "RdaError",
    "ReadStream",
    "Recall",
    "RecallQuery",
    "Redact",
    "RenameColumns",
    "ReplaceData",
    "Route",
    "RowBot",
    "RowError",
    "RunnerError",
    "SafeFilter",
    "Sample",
    "Save",
    "SaveFile",
    "SelectColumns",
    "SetTracingContext",
    "Sleep",
    "Sort",
    "Steps",
    "StreamError",
    "StringToColumns",
    "Summarize",
    "Tail",
    "TimeFilter",
    "ToJson",
    "ToRows",
    "ToType",
    "Transpose",
    "TwoPassBot",
    "ValidateData",
    "ValueBot",
    "VerifyChecksum",
    "WholeBot",
    "WindowBy",
    "WriteStream",
    "collect",
    "flag",
    "get",
    "inventory_of",
    "put",
    "run",
    "run_ruleset",
]
