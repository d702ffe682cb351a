# Generated from the bots' declarations by `python transforms/generate.py`.
# ruff: noqa: E501, I001
# fmt: off
from collections.abc import Mapping, Sequence
from datetime import timedelta
from os import PathLike
from typing import Any, Literal, TypedDict, Unpack

from beam_rda.bots.checksums import AddChecksum as _AddChecksum
from beam_rda.bots.columns import AddMissingColumns as _AddMissingColumns
from beam_rda.bots.rows import AddRow as _AddRow
from beam_rda.bots.nlp import AnalyzeSentiment as _AnalyzeSentiment
from beam_rda.eqr.routing import Apply as _Apply
from beam_rda.archive.exporting import ArchiveExport as _ArchiveExport
from beam_rda.archive.extracting import ArchiveExtract as _ArchiveExtract
from beam_rda.archive.writing import ArchiveWrite as _ArchiveWrite
from beam_rda.bots.conversion import ChangeTimeFormat as _ChangeTimeFormat
from beam_rda.bots.integrity import CheckColumns as _CheckColumns
from beam_rda.bots.integrity import CheckIntegrity as _CheckIntegrity
from beam_rda.core.parameters import Column as Column
from beam_rda.errors import ColumnError as ColumnError
from beam_rda.core.parameters import Columns as Columns
from beam_rda.core.positions import Commit as Commit
from beam_rda.files.datasets import Concat as _Concat
from beam_rda.files.datasets import ConcatInputDataset as _ConcatInputDataset
from beam_rda.bots.strings import CopyColumns as _CopyColumns
from beam_rda.archive.places import CreateLogarchiveRepo as _CreateLogarchiveRepo
from beam_rda.streams.persistent.bots import CreatePersistentStream as _CreatePersistentStream
from beam_rda.errors import DatabaseError as DatabaseError
from beam_rda.bots.dedup import Dedup as _Dedup
from beam_rda.bots.comparing import Diff as _Diff
from beam_rda.bots.dns import DnsIpToName as _DnsIpToName
from beam_rda.bots.dns import DnsNameToIp as _DnsNameToIp
from beam_rda.bots.rows import DropNull as _DropNull
from beam_rda.bots.columns import DropNullColumns as _DropNullColumns
from beam_rda.bots.rows import Empty as _Empty
from beam_rda.bots.enrichment import Enrich as _Enrich
from beam_rda.bots.enrichment import EnrichUsingIpCidr as _EnrichUsingIpCidr
from beam_rda.bots.enrichment import EnrichUsingRuleDict as _EnrichUsingRuleDict
from beam_rda.bots.computing import Eval as _Eval
from beam_rda.bots.reshaping import Explode as _Explode
from beam_rda.bots.reshaping import ExplodeJson as _ExplodeJson
from beam_rda.bots.extraction import Extract as _Extract
from beam_rda.bots.nlp import ExtractKeywords as _ExtractKeywords
from beam_rda.bots.nlp import ExtractNamedEntities as _ExtractNamedEntities
from beam_rda.errors import FileError as FileError
from beam_rda.bots.filters import Filter as _Filter
from beam_rda.bots.filters import FilterUsingDict as _FilterUsingDict
from beam_rda.bots.columns import FixColumns as _FixColumns
from beam_rda.bots.columns import FixNull as _FixNull
from beam_rda.bots.columns import FixNullRegex as _FixNullRegex
from beam_rda.bots.edges import FromRows as _FromRows
from beam_rda.bots.pacing import Gc as _Gc
from beam_rda.bots.extraction import Grok as _Grok
from beam_rda.bots.aggregation import GroupBy as _GroupBy
from beam_rda.bots.rows import Head as _Head
from beam_rda.bots.aggregation import Hist as _Hist
from beam_rda.bots.aggregation import HistGroupby as _HistGroupby
from beam_rda.hub.tables import HubQuery as _HubQuery
from beam_rda.hub.tables import HubRetain as _HubRetain
from beam_rda.hub.writing import HubWrite as _HubWrite
from beam_rda.bots.reshaping import Implode as _Implode
from beam_rda.errors import InventoryError as InventoryError
from beam_rda.core.shapes import KeyedBot as KeyedBot
from beam_rda.errors import LimitError as LimitError
from beam_rda.files.loadfile import LoadFile as _LoadFile
from beam_rda.archive.extracting import LogarchiveReplay as _LogarchiveReplay
from beam_rda.archive.writing import LogarchiveSave as _LogarchiveSave
from beam_rda.bots.geo import Lookup as _Lookup
from beam_rda.bots.strings import ManipulateString as _ManipulateString
from beam_rda.bots.computing import Map as _Map
from beam_rda.bots.masking import Mask as _Mask
from beam_rda.bots.reshaping import Melt as _Melt
from beam_rda.bots.columns import MergeColumns as _MergeColumns
from beam_rda.bots.describing import Metadata as _Metadata
from beam_rda.errors import ParameterError as ParameterError
from beam_rda.bots.extraction import ParseKv as _ParseKv
from beam_rda.errors import PipelineError as PipelineError
from beam_rda.bots.masking import Pseudonymize as _Pseudonymize
from beam_rda.streams.persistent.bots import PstreamDeleteDataByQuery as _PstreamDeleteDataByQuery
from beam_rda.streams.persistent.bots import QueryPersistentStream as _QueryPersistentStream
from beam_rda.errors import RdaError as RdaError
from beam_rda.streams.reading import ReadStream as _ReadStream
from beam_rda.files.datasets import Recall as _Recall
from beam_rda.bots.filters import RecallQuery as _RecallQuery
from beam_rda.bots.masking import Redact as _Redact
from beam_rda.bots.columns import RenameColumns as _RenameColumns
from beam_rda.bots.conversion import ReplaceData as _ReplaceData
from beam_rda.eqr.routing import Route as _Route
from beam_rda.core.shapes import RowBot as RowBot
from beam_rda.errors import RowError as RowError
from beam_rda.errors import RunnerError as RunnerError
from beam_rda.bots.filters import SafeFilter as _SafeFilter
from beam_rda.bots.rows import Sample as _Sample
from beam_rda.files.datasets import Save as _Save
from beam_rda.files.savefile import SaveFile as _SaveFile
from beam_rda.bots.columns import SelectColumns as _SelectColumns
from beam_rda.bots.pacing import SetTracingContext as _SetTracingContext
from beam_rda.bots.pacing import Sleep as _Sleep
from beam_rda.bots.rows import Sort as _Sort
from beam_rda.launch.graph import Steps as Steps
from beam_rda.errors import StreamError as StreamError
from beam_rda.bots.strings import StringToColumns as _StringToColumns
from beam_rda.bots.nlp import Summarize as _Summarize
from beam_rda.bots.rows import Tail as _Tail
from beam_rda.bots.filters import TimeFilter as _TimeFilter
from beam_rda.bots.strings import ToJson as _ToJson
from beam_rda.bots.edges import ToRows as _ToRows
from beam_rda.bots.conversion import ToType as _ToType
from beam_rda.bots.reshaping import Transpose as _Transpose
from beam_rda.core.shapes import TwoPassBot as TwoPassBot
from beam_rda.bots.integrity import ValidateData as _ValidateData
from beam_rda.core.shapes import ValueBot as ValueBot
from beam_rda.bots.checksums import VerifyChecksum as _VerifyChecksum
from beam_rda.core.shapes import WholeBot as WholeBot
from beam_rda.bots.windows import WindowBy as _WindowBy
from beam_rda.streams.writing import WriteStream as _WriteStream
from beam_rda.launch.library import collect as collect
from beam_rda.values.hidden import flag as flag
from beam_rda.values.columns import get as get
from beam_rda.launch.library import inventory_of as inventory_of
from beam_rda.values.columns import put as put
from beam_rda.launch.library import run as run
from beam_rda.launch.library import run_ruleset as run_ruleset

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

class _Hints(TypedDict, total=False):
    _max_procs: Any
    cache: Any
    cache_refresh_seconds: Any

class AddChecksum(_AddChecksum):
    r"""Add a SHA-256 of each row's names and values, whatever their order. It survives Parquet and JSON Lines.

    columns: By default all but the checksums.

    checksum_type: `rows-only`, `rows-and-dataset`. The dataset form also reveals added, dropped and repeated rows.

    secret_env: The name of an environment variable with a key. Only a keyed checksum resists deliberate tampering.
    """
    def __init__(
        self,
        columns: str | Sequence[str] | None = None,
        checksum_type: Literal['rows-only', 'rows-and-dataset'] = 'rows-only',
        row_checksum_column: str = 'rda_row_checksum',
        dataset_checksum_column: str = 'rda_dataset_checksum',
        secret_env: str | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class AddMissingColumns(_AddMissingColumns):
    r"""Add those of the columns that the input lacks.
    """
    def __init__(
        self,
        columns: str | Sequence[str],
        value: Any = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class AddRow(_AddRow):
    r"""Append one row, to the table or to each window.

    pairs: `column = constant` pairs.
    """
    def __init__(
        self,
        pairs: Mapping[str, Any] = ...,
        **more_pairs: Any,
    ) -> None: ...

class AnalyzeSentiment(_AnalyzeSentiment):
    r"""Add `sentiment`, the model's likeliest label, and `polarity`: the chance of positive less that of negative.

    model: The name or folder of a classification model. It reads as much of a text as it can take, commonly 512
    tokens.

    when: CFXQL. Other rows pass untouched.
    """
    def __init__(
        self,
        description_col: str,
        model: str | PathLike[str] = 'distilbert/distilbert-base-uncased-finetuned-sst-2-english',
        when: str | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class Apply(_Apply):
    r"""Keep the rows that an EQR rule matches, with the columns that it sends. Its destination is not used. A row that
    has only the column `raw` is taken for the JSON text in it.

    rule: The path or URL of an `.eqr` file, or a rule's text.

    plugins: Folders of Python files with functions and operators of your own.
    """
    def __init__(
        self,
        rule: str | PathLike[str],
        plugins: str | PathLike[str] | Sequence[str | PathLike[str]] | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class ArchiveExport(_ArchiveExport):
    r"""Extract to an output, with a manifest. It gives one row, which sums up what was done.

    output: A file; a folder, ending in `/`; `stream:NAME`; or `opensearch:PREFIX`, for an index for each day.

    format: `lines`, `csv`, `tsv`, `json`, `jsonl`, `parquet`, `xlsx`. For a folder. By default Parquet.

    speed: For a stream: 1 keeps the events' original pace, and 60 makes a minute of an hour.

    to: Both ends are included, and a date alone in `to` covers that day. By default there is no limit.

    timezone: For `from` and `to`, if they name none.

    where: CFXQL. Objects that cannot match are not read.

    undated: `skip`, `include`, `only`. What to do with the rows that had no usable time.

    ids: Add `rda_id`, which stays the same for an event.

    metadata: Add `rda_time`, `rda_object`, `rda_partition`, `rda_sha256` and `rda_archived`.

    secret_env: The environment variable with the key of an encrypted archive.
    """
    def __init__(
        self,
        destination: str | PathLike[str],
        pool: str | PathLike[str],
        topic: str | PathLike[str],
        output: str | PathLike[str],
        format: Literal['lines', 'csv', 'tsv', 'json', 'jsonl', 'parquet', 'xlsx'] | None = None,
        speed: float | None = None,
        from_: Any = None,
        to: Any = None,
        timezone: str = 'UTC',
        where: str | None = None,
        undated: Literal['skip', 'include', 'only'] = 'skip',
        ids: bool = False,
        metadata: bool = False,
        secret_env: str | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class ArchiveExtract(_ArchiveExtract):
    r"""The archived rows of a range of time, window by window. A damaged object fails the job by its name.

    to: Both ends are included, and a date alone in `to` covers that day. By default there is no limit.

    timezone: For `from` and `to`, if they name none.

    where: CFXQL. Objects that cannot match are not read.

    undated: `skip`, `include`, `only`. What to do with the rows that had no usable time.

    ids: Add `rda_id`, which stays the same for an event.

    metadata: Add `rda_time`, `rda_object`, `rda_partition`, `rda_sha256` and `rda_archived`.

    secret_env: The environment variable with the key of an encrypted archive.
    """
    def __init__(
        self,
        destination: str | PathLike[str],
        pool: str | PathLike[str],
        topic: str | PathLike[str],
        from_: Any = None,
        to: Any = None,
        timezone: str = 'UTC',
        where: str | None = None,
        undated: Literal['skip', 'include', 'only'] = 'skip',
        ids: bool = False,
        metadata: bool = False,
        secret_env: str | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class ArchiveWrite(_ArchiveWrite):
    r"""Keep rows in an archive, by the window of their time. The same input again adds nothing. Rows pass on.

    destination: A folder, or an `s3://` or `gs://` URL.

    timestamp: The column with each event's time. By default, the time of its message, or else of the run.

    timezone: For times that name none.

    fields: The columns to keep. By default all.

    window: An object holds events of one window.

    format: `parquet`, `jsonl`, `csv`. Parquet is compressed with zstd, and the others with gzip.

    batch_size: At most so many rows in an object.

    bloom: Columns of text or whole numbers that get Bloom filters, so that a search for one value skips most
    objects.

    secret_env: Encrypt the objects, with the key in this environment variable.

    mirror: Copy the catalog's entries to OpenSearch.

    load_id: Names this input, so that appending it again adds nothing. Files are known by their content without it.
    """
    def __init__(
        self,
        destination: str | PathLike[str],
        pool: str | PathLike[str],
        topic: str | PathLike[str],
        timestamp: str | None = None,
        timezone: str = 'UTC',
        fields: str | Sequence[str] | None = None,
        window: str | timedelta = ...,
        format: Literal['parquet', 'jsonl', 'csv'] = 'parquet',
        batch_size: int | None = None,
        bloom: str | Sequence[str] | None = None,
        secret_env: str | None = None,
        mirror: bool = False,
        load_id: str | PathLike[str] | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class ChangeTimeFormat(_ChangeTimeFormat):
    r"""Convert times. A format is `s`, `ms`, `us`, `ns`, `datetimestr`, `timestamp` (the native type) or a strftime
    pattern.

    from_format: Given several times, the formats are tried in order. A native timestamp is accepted whatever this
    says.

    timezone: The zone of text that states none.

    to_timezone: The zone that a strftime pattern shows.

    reference_time: A date without a year falls at most a day after this. By default, when its file was last
    changed, or the row arrived.

    when: CFXQL. Other rows pass untouched.
    """
    def __init__(
        self,
        columns: str | Sequence[str],
        from_format: str | Sequence[str] = ...,
        to_format: str = 'timestamp',
        timezone: str = 'UTC',
        to_timezone: str = 'UTC',
        reference_time: Any = None,
        when: str | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class CheckColumns(_CheckColumns):
    r"""Test which columns the input has.

    action: `fail`, `skip-block`. `skip-block` drops the rows, and the rest of the block has no effect.
    """
    def __init__(
        self,
        must_contain: str | Sequence[str] | None = None,
        must_not_contain: str | Sequence[str] | None = None,
        action: Literal['fail', 'skip-block'] = 'fail',
        **hints: Unpack[_Hints],
    ) -> None: ...

class CheckIntegrity(_CheckIntegrity):
    r"""Test rows against a dictionary of rules, with the columns `columns` (a regex for whole names) and any of `type`,
    `nullable`, `min`, `max`, `regex` (for whole values) and `action`, which overrides the step's.

    dict: A saved dataset's name, or a path or URL. In Python, also a PCollection, a source bot, a data frame or a
    list.

    action: `fail`, `reject`, or `tag`, which keeps the row with the reason in `meta_<bot>_message`. Unstated, a
    failing row is a row error: it fails the job unless there is a rejects output.
    """
    def __init__(
        self,
        dict: Any,
        action: Literal['fail', 'reject', 'tag'] | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class Concat(_Concat):
    r"""Replace the rows with the datasets whose whole name matches, stacked in the order of their names.

    return_empty: It is no error if none matches.
    """
    def __init__(
        self,
        names: str,
        return_empty: bool = False,
        **hints: Unpack[_Hints],
    ) -> None: ...

class ConcatInputDataset(_ConcatInputDataset):
    r"""Add the datasets whose whole name matches below the present rows.

    return_empty: It is no error if none matches.
    """
    def __init__(
        self,
        names: str,
        return_empty: bool = False,
        **hints: Unpack[_Hints],
    ) -> None: ...

class CopyColumns(_CopyColumns):
    r"""Copy columns, all at once, and change the copies with a function of text. Null stays null.

    to: One for each of `from`, or one for all with `concat_columns`, `join` and `eval`. By default `from` itself.

    func: `strip`, `lstrip`, `rstrip`, `lower`, `upper`, `title`, `capitalize`, `length`, `len`, `append`,
    `replace`, `substring`, `split`, `match`, `join`, `concat_columns`, `eval`. `join` and `concat_columns` join
    columns, or a list's items, and skip nulls.

    value: The characters to strip, the text to `append` or `replace`, the separator to `split` (white space),
    `join` (a space) or `concat_columns` (none), a `substring` as `start:end`, a regex to `match` anywhere, whose
    first group is the result, or the expression to `eval`.

    newvalue: For `replace`.

    prefix: Put before each result.

    when: CFXQL. Other rows pass untouched.
    """
    def __init__(
        self,
        from_: str | Sequence[str] | None = None,
        to: str | Sequence[str] | None = None,
        func: Literal['strip', 'lstrip', 'rstrip', 'lower', 'upper', 'title', 'capitalize', 'length', 'len', 'append', 'replace', 'substring', 'split', 'match', 'join', 'concat_columns', 'eval'] | None = None,
        value: str | PathLike[str] | None = None,
        newvalue: str | PathLike[str] = '',
        prefix: str | PathLike[str] = '',
        suffix: str | PathLike[str] = '',
        when: str | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class CreateLogarchiveRepo(_CreateLogarchiveRepo):
    r"""Give an archive's destination a name, which the workspace remembers. Rows pass on.

    destination: A folder, or an `s3://` or `gs://` URL.
    """
    def __init__(
        self,
        repo: str | PathLike[str],
        destination: str | PathLike[str],
        **hints: Unpack[_Hints],
    ) -> None: ...

class CreatePersistentStream(_CreatePersistentStream):
    r"""From now on, keep the rows that `rn:write-stream` writes to this stream. Rows pass on.

    unique_cols: A row replaces the one that has the same values here. This cannot be changed later.

    retention_days: How long a row is kept after it was written. By default for ever, or as long as was said before.
    """
    def __init__(
        self,
        name: str | PathLike[str],
        unique_cols: str | Sequence[str] | None = None,
        retention_days: float | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class Dedup(_Dedup):
    r"""Drop repeats across the whole input, or each window. Nulls equal each other.

    columns: By default all but `timestamp`. Rows in which all the named columns are null are all kept.

    keep: `first`, `last`.

    within: Emit a key again once this long has passed since it was last emitted.

    timestamp: The column that `within` goes by. By default, the rows' event time. Rows with no time are all kept.
    """
    def __init__(
        self,
        columns: str | Sequence[str] | None = None,
        keep: Literal['first', 'last'] = 'first',
        within: str | timedelta | None = None,
        timestamp: str | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class Diff(_Diff):
    r"""The rows that differ from a base, by key. `diff_status` is `added`, `changed` or `removed`. `diff_columns` lists
    what changed, and `diff_before` holds those old values as JSON. Removed rows come last.

    base_dataset: A dataset's name, or a path or URL. In Python, also a source bot.

    key_cols: No two rows of a side may have the same key. Values are compared as text, so 42 equals `'42'`.
    """
    def __init__(
        self,
        base_dataset: Any,
        key_cols: str | Sequence[str],
        **hints: Unpack[_Hints],
    ) -> None: ...

class DnsIpToName(_DnsIpToName):
    r"""Look up the name of each IP address. Look-ups run concurrently, and each worker remembers its answers.

    keep_value: On a miss, give the input in place of null.

    nameserver: By default the machine's own.

    timeout: Seconds. The summary counts `dns_timeouts`, which include a server's failures, apart from `dns_misses`.

    when: CFXQL. Other rows pass untouched.
    """
    def __init__(
        self,
        from_cols: str | Sequence[str],
        to_cols: str | Sequence[str],
        keep_value: bool = False,
        nameserver: str | PathLike[str] | None = None,
        timeout: float = 2,
        when: str | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class DnsNameToIp(_DnsNameToIp):
    r"""Look up each name's lowest IPv4 address, or else its lowest IPv6 address.

    keep_value: On a miss, give the input in place of null.

    nameserver: By default the machine's own.

    timeout: Seconds. The summary counts `dns_timeouts`, which include a server's failures, apart from `dns_misses`.

    when: CFXQL. Other rows pass untouched.
    """
    def __init__(
        self,
        from_cols: str | Sequence[str],
        to_cols: str | Sequence[str],
        keep_value: bool = False,
        nameserver: str | PathLike[str] | None = None,
        timeout: float = 2,
        when: str | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class DropNull(_DropNull):
    r"""Drop rows that have a null in any of the columns.
    """
    def __init__(
        self,
        columns: str | Sequence[str],
        **hints: Unpack[_Hints],
    ) -> None: ...

class DropNullColumns(_DropNullColumns):
    r"""Drop columns by their share of nulls in the whole input. With no rows, none is dropped.

    columns: Those that may be dropped. By default all.

    percent: Drop a column if at least this share of it is null.
    """
    def __init__(
        self,
        columns: str | Sequence[str] | None = None,
        percent: float = 100,
        empty_is_null: bool = False,
        **hints: Unpack[_Hints],
    ) -> None: ...

class Empty(_Empty):
    r"""Start a table with no rows and no columns, or clear the present one.
    """
    def __init__(
        self,
        **hints: Unpack[_Hints],
    ) -> None: ...

class Enrich(_Enrich):
    r"""Add columns from the dictionary's row that has the same key. The number 42 matches the text 42; a null matches
    nothing.

    dict: A saved dataset's name, or a path or URL. In Python, also a PCollection, a source bot, a data frame or a
    list.

    dict_key_cols: By default the same names.

    enrich_cols: By default all but the keys.

    dedup_dict: Use the first of the dictionary's rows for a key. Otherwise a row is repeated for each.

    replace_values: Overwrite a value that the row has already. Otherwise only its nulls are filled.

    how_type: `left`, `inner`, `outer`. `inner` drops the rows that match nothing. `outer` appends the dictionary's
    rows that nothing matched.

    return_empty_dict: Take a dictionary that does not exist for an empty one.

    return_empty_cols: Take a column that the dictionary lacks for null.

    when: CFXQL. Other rows pass untouched.
    """
    def __init__(
        self,
        dict: Any,
        src_key_cols: str | Sequence[str],
        dict_key_cols: str | Sequence[str] | None = None,
        enrich_cols: str | Sequence[str] | None = None,
        enrich_cols_as: str | Sequence[str] | None = None,
        dedup_dict: bool = True,
        replace_values: bool = False,
        how_type: Literal['left', 'inner', 'outer'] = 'left',
        return_empty_dict: bool = False,
        return_empty_cols: bool = False,
        when: str | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class EnrichUsingIpCidr(_EnrichUsingIpCidr):
    r"""Add columns from the dictionary's longest prefix that holds the row's IPv4 or IPv6 address. Other text is a
    miss.

    dict: A saved dataset's name, or a path or URL. In Python, also a PCollection, a source bot, a data frame or a
    list.

    enrich_cols: By default all but the networks.

    when: CFXQL. Other rows pass untouched.
    """
    def __init__(
        self,
        dict: Any,
        src_ip_col: str,
        dict_cidr_col: str = 'cidr',
        enrich_cols: str | Sequence[str] | None = None,
        enrich_cols_as: str | Sequence[str] | None = None,
        when: str | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class EnrichUsingRuleDict(_EnrichUsingRuleDict):
    r"""Add columns from the dictionary's first row whose `rule`, in CFXQL, matches.

    dict: A saved dataset's name, or a path or URL. In Python, also a PCollection, a source bot, a data frame or a
    list.

    enrich_columns: By default all but `rule`.

    when: CFXQL. Other rows pass untouched.
    """
    def __init__(
        self,
        dict: Any,
        enrich_columns: str | Sequence[str] | None = None,
        when: str | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class Eval(_Eval):
    r"""Compute columns from Python expressions. Pairs run from left to right, and see earlier results.

    pairs: `column = "expression"` pairs.

    when: CFXQL. Other rows pass untouched.
    """
    def __init__(
        self,
        pairs: Mapping[str, str | PathLike[str]] = ...,
        when: str | None = None,
        **more_pairs: str | PathLike[str],
    ) -> None: ...

class Explode(_Explode):
    r"""One row for each piece of a text, or each item of a list. A null or an empty list keeps its row.

    when: CFXQL. Other rows pass untouched.
    """
    def __init__(
        self,
        column: str,
        sep: str | PathLike[str] = ',',
        when: str | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class ExplodeJson(_ExplodeJson):
    r"""A JSON list gives a row for each item, and an object's keys become columns. Text that is not JSON is a row
    error.

    column: JSON text, or nested values. It is left holding the item, an object as its JSON text.

    prefix_parent_key: Name the new columns `column_key`. A name that the input has already always gets the prefix.

    when: CFXQL. Other rows pass untouched.
    """
    def __init__(
        self,
        column: str,
        prefix_parent_key: bool = False,
        when: str | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class Extract(_Extract):
    r"""Add a column for each named group of a Python regex. Where it does not match, they are null.

    columns: Searched in order; a group takes its first value.

    when: CFXQL. Other rows pass untouched.
    """
    def __init__(
        self,
        columns: str | Sequence[str],
        expr: str,
        when: str | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class ExtractKeywords(_ExtractKeywords):
    r"""Add `keywords`, best first, joined by commas. They are the English phrases between stop words, ranked by RAKE.

    n: At most so many.

    when: CFXQL. Other rows pass untouched.
    """
    def __init__(
        self,
        description_col: str,
        n: int = 10,
        when: str | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class ExtractNamedEntities(_ExtractNamedEntities):
    r"""Add `named_entities`, and `ner_<label>` for each label, as the distinct entities joined by commas.

    model: The name or folder of a token classification model.

    extract_ner_labels: By default all the model's. `PERSON` and `GPE` also serve for `PER` and `LOC`.

    when: CFXQL. Other rows pass untouched.
    """
    def __init__(
        self,
        description_col: str,
        model: str | PathLike[str] = 'dslim/bert-base-NER',
        extract_ner_labels: str | Sequence[str] | None = None,
        when: str | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class Filter(_Filter):
    r"""Keep the rows that match a CFXQL query, and the columns that its GET names.
    """
    def __init__(
        self,
        query: str,
        **hints: Unpack[_Hints],
    ) -> None: ...

class FilterUsingDict(_FilterUsingDict):
    r"""Keep or drop the rows whose key is in a dictionary or, without key columns, that match any CFXQL in its `rule`
    column.

    dict: A saved dataset's name, or a path or URL. In Python, also a PCollection, a source bot, a data frame or a
    list.

    action: `include`, `exclude`.

    dict_key_cols: If only one of the two lists is given, it serves for both.
    """
    def __init__(
        self,
        dict: Any,
        action: Literal['include', 'exclude'] = 'include',
        src_key_cols: str | Sequence[str] | None = None,
        dict_key_cols: str | Sequence[str] | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class FixColumns(_FixColumns):
    r"""Turn every character of a name, other than letters, digits and `_`, into `_`. A clash gets a suffix.
    """
    def __init__(
        self,
        **hints: Unpack[_Hints],
    ) -> None: ...

class FixNull(_FixNull):
    r"""Replace nulls. A column of numbers stays one if the value spells a number, and else holds both kinds.

    apply_for_empty: Replace empty text too.

    when: CFXQL. Other rows pass untouched.
    """
    def __init__(
        self,
        columns: str | Sequence[str],
        value: Any = '',
        apply_for_empty: bool = False,
        when: str | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class FixNullRegex(_FixNullRegex):
    r"""Replace nulls in the columns whose names start with a match of a regex.

    apply_for_empty: Replace empty text too.

    when: CFXQL. Other rows pass untouched.
    """
    def __init__(
        self,
        columns: str = '.*',
        value: Any = '',
        apply_for_empty: bool = False,
        when: str | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class FromRows(_FromRows):
    r"""Batch an ordinary collection. Every bot does this by itself; use this one to give a schema.

    schema: Each column's type: str, int, float or bool. The rows are then not held back to settle their types.
    """
    def __init__(
        self,
        schema: str | Sequence[str] | Mapping[str, Any] | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class Gc(_Gc):
    r"""Do nothing: a batch's memory is freed as soon as the batch has been passed on.
    """
    def __init__(
        self,
        **hints: Unpack[_Hints],
    ) -> None: ...

class Grok(_Grok):
    r"""Extract fields with Logstash's grok patterns. A capture that is empty or took no part is null.

    pattern: Given several times, or as a list, the patterns are tried in order.

    pattern_column: A column that holds each row's pattern.

    patterns_dir: Pattern files in Logstash's layout, or their folder, loaded over the built-in ones.

    action: For a row that does not match: `tag` keeps it, with the reason in `meta_grok_message`; `reject`; or
    `fail`.

    when: CFXQL. Other rows pass untouched.
    """
    def __init__(
        self,
        column: str = 'raw',
        pattern: str | PathLike[str] | Sequence[str | PathLike[str]] | None = None,
        pattern_column: str | None = None,
        patterns_dir: str | PathLike[str] | Sequence[str | PathLike[str]] | None = None,
        action: Literal['fail', 'reject', 'tag'] | None = 'tag',
        when: str | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class GroupBy(_GroupBy):
    r"""One row for each key, in the keys' order, with every other column aggregated under its own name. Nulls are
    skipped.

    columns: A null key forms a group too.

    agg: `count`, `sum`, `min`, `max`, `mean`, `nunique`, `first`, `last`. If there is no other column, `count`
    gives the rows in a column of that name.
    """
    def __init__(
        self,
        columns: str | Sequence[str],
        agg: Literal['count', 'sum', 'min', 'max', 'mean', 'nunique', 'first', 'last'] = 'count',
        **hints: Unpack[_Hints],
    ) -> None: ...

class Head(_Head):
    r"""Keep the first rows.
    """
    def __init__(
        self,
        n: int = 10,
        **hints: Unpack[_Hints],
    ) -> None: ...

class Hist(_Hist):
    r"""Count rows by time, with a row for each empty bin too. Bins start at midnight UTC of the first day, or at the
    window's start.

    timestamp: Timestamps, date text, or numbers since the epoch. Rows without one are counted as `no_time`.

    interval: Such as `30s`, `5m`, `1h` or `30d`.
    """
    def __init__(
        self,
        timestamp: str,
        interval: str | timedelta,
        **hints: Unpack[_Hints],
    ) -> None: ...

class HistGroupby(_HistGroupby):
    r"""A histogram for each group, ordered by group and then by time.

    timestamp: Timestamps, date text, or numbers since the epoch. Rows without one are counted as `no_time`.

    interval: Such as `30s`, `5m`, `1h` or `30d`.

    align: Give every group the same bins. Otherwise each has its own origin and range.
    """
    def __init__(
        self,
        timestamp: str,
        interval: str | timedelta,
        groupby: str | Sequence[str],
        align: bool = True,
        **hints: Unpack[_Hints],
    ) -> None: ...

class HubQuery(_HubQuery):
    r"""The rows of a lake table that match a CFXQL query. Partitions and files that cannot match are not read.

    profile: A YAML file that says where tables live. By default `$RDA_HUB_PROFILE`, or Iceberg in the workspace.
    """
    def __init__(
        self,
        table: str | PathLike[str],
        query: str | PathLike[str] = '*',
        profile: Any = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class HubRetain(_HubRetain):
    r"""Drop a lake table's partitions that lie wholly before a time, once every step has succeeded. Rows pass on.

    before: A time, such as `2026-01-01`.

    keep: Or how far back to keep, such as `90d` or `6 months`.

    profile: A YAML file that says where tables live. By default `$RDA_HUB_PROFILE`, or Iceberg in the workspace.
    """
    def __init__(
        self,
        table: str | PathLike[str],
        before: str | PathLike[str] | None = None,
        keep: str | PathLike[str] | None = None,
        profile: Any = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class HubWrite(_HubWrite):
    r"""Add rows to a lake table in one commit. A missing table is made. The same input again adds nothing. Rows pass
    on.

    partition_by: For a new table: `hour(c)`, `day(c)`, `month(c)`, `year(c)` or plain columns.

    mapping: `'field:column,...'`. Other fields go to the column of their name, whatever its letter case.

    unknown: `fail`, `add`, `ignore`. What to do about a field that has no column.

    timezone: For times that name none.

    profile: A YAML file that says where tables live. By default `$RDA_HUB_PROFILE`, or Iceberg in the workspace.

    load_id: Names this input, so that appending it again adds nothing. Files are known by their content without it.
    """
    def __init__(
        self,
        table: str | PathLike[str],
        partition_by: Any = None,
        mapping: Any = None,
        unknown: Literal['fail', 'add', 'ignore'] = 'fail',
        timezone: str = 'UTC',
        profile: Any = None,
        load_id: str | PathLike[str] | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class Implode(_Implode):
    r"""One row for each key, in the place of its first, with the other rows' values joined in row order.

    merge_columns: Their nulls are skipped.

    keep_columns: Kept from each key's first row. Columns that are not named are dropped.
    """
    def __init__(
        self,
        key_columns: str | Sequence[str],
        merge_columns: str | Sequence[str],
        merge_sep: str | PathLike[str] = ',',
        dedup_merge_values: bool = True,
        keep_columns: str | Sequence[str] | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class LoadFile(_LoadFile):
    r"""Read files. Their columns and types are settled over the whole input, and never guessed lossily.

    filename: A path, glob, folder or URL. A name that ends in `.gz`, `.zst`, `.bz2` or `.xz` is decompressed.

    format: `lines`, `csv`, `tsv`, `json`, `jsonl`, `parquet`, `xlsx`. By default the extension says, and a file of
    any other extension is `lines`, with the one column `raw`.

    types: `str`. `'str'` for all text, or `'column:type,...'` with str, int, float or bool. It spares the pass that
    finds the types.

    encoding: A byte-order mark overrides it.

    sep: By default whichever of comma, semicolon, tab and bar fits the first rows.

    skip_rows: How many lines stand above the header. By default titles and empty lines are recognised.

    sheet: Needed if a workbook has several sheets with cells.

    multiline: For `lines`: a regex that the first line of each record matches. Other lines join the record above.

    source_columns: Add `source_path` and `source_line`.

    new_only: Read only what no committed run has read.

    group: Names the position that `new_only` keeps. By default each pipeline has its own.
    """
    def __init__(
        self,
        filename: str | PathLike[str],
        format: Literal['lines', 'csv', 'tsv', 'json', 'jsonl', 'parquet', 'xlsx'] | None = None,
        types: Literal['str'] | str | Sequence[str] | Mapping[str, Any] | None = None,
        encoding: str | PathLike[str] = 'utf-8',
        sep: Any = None,
        skip_rows: int | None = None,
        sheet: str | PathLike[str] | None = None,
        multiline: str | None = None,
        source_columns: bool = False,
        new_only: bool = False,
        group: str | PathLike[str] | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class LogarchiveReplay(_LogarchiveReplay):
    r"""The archived rows of a range of time, window by window. A damaged object fails the job by its name.

    archive: `topic`, in the pool `default`, or `pool/topic`.

    to: Both ends are included, and a date alone in `to` covers that day. By default there is no limit.

    timezone: For `from` and `to`, if they name none.

    where: CFXQL. Objects that cannot match are not read.

    undated: `skip`, `include`, `only`. What to do with the rows that had no usable time.

    ids: Add `rda_id`, which stays the same for an event.

    metadata: Add `rda_time`, `rda_object`, `rda_partition`, `rda_sha256` and `rda_archived`.

    secret_env: The environment variable with the key of an encrypted archive.
    """
    def __init__(
        self,
        repo: str | PathLike[str],
        archive: str | PathLike[str],
        from_: Any = None,
        to: Any = None,
        timezone: str = 'UTC',
        where: str | None = None,
        undated: Literal['skip', 'include', 'only'] = 'skip',
        ids: bool = False,
        metadata: bool = False,
        secret_env: str | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class LogarchiveSave(_LogarchiveSave):
    r"""Keep rows in an archive, by the window of their time. The same input again adds nothing. Rows pass on.

    archive: `topic`, in the pool `default`, or `pool/topic`.

    timestamp: The column with each event's time. By default, the time of its message, or else of the run.

    timezone: For times that name none.

    fields: The columns to keep. By default all.

    window: An object holds events of one window.

    format: `parquet`, `jsonl`, `csv`. Parquet is compressed with zstd, and the others with gzip.

    batch_size: At most so many rows in an object.

    bloom: Columns of text or whole numbers that get Bloom filters, so that a search for one value skips most
    objects.

    secret_env: Encrypt the objects, with the key in this environment variable.

    mirror: Copy the catalog's entries to OpenSearch.

    load_id: Names this input, so that appending it again adds nothing. Files are known by their content without it.
    """
    def __init__(
        self,
        repo: str | PathLike[str],
        archive: str | PathLike[str],
        timestamp: str | None = None,
        timezone: str = 'UTC',
        fields: str | Sequence[str] | None = None,
        window: str | timedelta = ...,
        format: Literal['parquet', 'jsonl', 'csv'] = 'parquet',
        batch_size: int | None = None,
        bloom: str | Sequence[str] | None = None,
        secret_env: str | None = None,
        mirror: bool = False,
        load_id: str | PathLike[str] | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class Lookup(_Lookup):
    r"""Add 22 `geo_` columns from MaxMind databases. `geo_status` is `found`, `not-found`, `private` or `invalid`.

    city_db: The path or URL of a City or Country MMDB file. By default, `$RDA_CITY_DB`.

    asn_db: The same for an ASN file. By default, `$RDA_ASN_DB`.

    when: CFXQL. Other rows pass untouched.
    """
    def __init__(
        self,
        ipaddress_column: str,
        city_db: str | PathLike[str] | None = None,
        asn_db: str | PathLike[str] | None = None,
        when: str | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class ManipulateString(_ManipulateString):
    r"""Change columns with a function of text, in place or into others. Null stays null.

    to: One for each of `from`, or one for all with `concat_columns`, `join` and `eval`. By default `from` itself.

    func: `strip`, `lstrip`, `rstrip`, `lower`, `upper`, `title`, `capitalize`, `length`, `len`, `append`,
    `replace`, `substring`, `split`, `match`, `join`, `concat_columns`, `eval`. `join` and `concat_columns` join
    columns, or a list's items, and skip nulls.

    value: The characters to strip, the text to `append` or `replace`, the separator to `split` (white space),
    `join` (a space) or `concat_columns` (none), a `substring` as `start:end`, a regex to `match` anywhere, whose
    first group is the result, or the expression to `eval`.

    newvalue: For `replace`.

    prefix: Put before each result.

    when: CFXQL. Other rows pass untouched.
    """
    def __init__(
        self,
        from_: str | Sequence[str] | None = None,
        to: str | Sequence[str] | None = None,
        func: Literal['strip', 'lstrip', 'rstrip', 'lower', 'upper', 'title', 'capitalize', 'length', 'len', 'append', 'replace', 'substring', 'split', 'match', 'join', 'concat_columns', 'eval'] | None = None,
        value: str | PathLike[str] | None = None,
        newvalue: str | PathLike[str] = '',
        prefix: str | PathLike[str] = '',
        suffix: str | PathLike[str] = '',
        when: str | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class Map(_Map):
    r"""Copy a column, or change it with a function. Null stays null. Functions of text take other values as text.

    attr: The column to change in place.

    from: Several only for `join`.

    func: `strip`, `lower`, `upper`, `fixed`, `join`, `split`, `slice`, `replace`, `match`, `concat`, `md5`,
    `evaluate`, `time_now`, `datetime`, `ts_to_datetimestr`, `when_null`. `time_now` and `datetime` (from date text)
    give epoch milliseconds. `match` gives its first group, or the whole match.

    value: For `fixed` and `when_null`.

    sep: For `join` (a space by default), which joins columns or a list's items, and `split` (white space).

    toIdx: For `slice`, of text or a list, as in Python.

    newvalue: For `replace`, of plain text.

    expr: For `match`, a regex. For `evaluate`, an expression.

    search: Let `match` start anywhere.

    suffix: For `concat`.

    unit: `s`, `ms`, `us`, `ns`. For `ts_to_datetimestr`.

    _skip_errors: Give null in place of a row error.

    when: CFXQL. Other rows pass untouched.
    """
    def __init__(
        self,
        attr: str | None = None,
        from_: str | Sequence[str] | None = None,
        to: str | None = None,
        func: Literal['strip', 'lower', 'upper', 'fixed', 'join', 'split', 'slice', 'replace', 'match', 'concat', 'md5', 'evaluate', 'time_now', 'datetime', 'ts_to_datetimestr', 'when_null'] | None = None,
        value: Any = None,
        sep: str | PathLike[str] | None = None,
        fromIdx: int | None = None,
        toIdx: int | None = None,
        oldvalue: str | PathLike[str] | None = None,
        newvalue: str | PathLike[str] = '',
        expr: str | PathLike[str] | None = None,
        search: bool = False,
        prefix: str | PathLike[str] = '',
        suffix: str | PathLike[str] = '',
        unit: Literal['s', 'ms', 'us', 'ns'] = 'ms',
        _skip_errors: bool = False,
        when: str | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class Mask(_Mask):
    r"""Mask values, keeping their length. Numbers are masked as text, and null stays null.

    pos: 3 shows the first three characters, and -3 the last three. A value no longer than that is masked whole.

    scrub_source: Also hide the value in the text that it was cut out of, such as `raw` after grok.

    when: CFXQL. Other rows pass untouched.
    """
    def __init__(
        self,
        columns: str | Sequence[str],
        pos: int = 0,
        char: str = '*',
        scrub_source: bool = True,
        when: str | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class Melt(_Melt):
    r"""Turn each row into one for each of its other columns, with that column's name and value. A row's results stay
    together. Values of differing types keep their types.

    id_cols: Repeated in each row.

    value_cols: By default all the others. Columns that are not named are dropped.
    """
    def __init__(
        self,
        id_cols: str | Sequence[str],
        var_col_name: str = 'variable',
        value_col_name: str = 'value',
        value_cols: str | Sequence[str] | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class MergeColumns(_MergeColumns):
    r"""Join the values of the matching columns that are not null, as text. If all are null, so is the result.

    when: CFXQL. Other rows pass untouched.
    """
    def __init__(
        self,
        to: str,
        include: str | None = None,
        exclude: str | None = None,
        sep: str | PathLike[str] = ' ',
        when: str | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class Metadata(_Metadata):
    r"""Replace the rows with one for each column: its `type`, and its counts of `rows`, `nulls` and `empty` texts.
    """
    def __init__(
        self,
        **hints: Unpack[_Hints],
    ) -> None: ...

class ParseKv(_ParseKv):
    r"""Add a text column for each `key=value` pair. A value in quotes may hold separators. Of a repeated key, the last
    counts.

    sep: The characters that separate pairs. By default, white space.

    keys: Take only these. The rows are then not held back until all keys are known.

    prefix: Put before each new name. A name that the input has already becomes `column_key`.

    when: CFXQL. Other rows pass untouched.
    """
    def __init__(
        self,
        column: str = 'raw',
        sep: str | PathLike[str] | None = None,
        kv_sep: str | PathLike[str] = '=',
        keys: str | Sequence[str] | None = None,
        prefix: str | PathLike[str] = '',
        when: str | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class Pseudonymize(_Pseudonymize):
    r"""Replace each value with an HMAC of it alone, so that rows still join across columns and runs.

    secret_env: The name of the environment variable that holds the key.

    scrub_source: Also hide the value in the text that it was cut out of, such as `raw` after grok.

    when: CFXQL. Other rows pass untouched.
    """
    def __init__(
        self,
        columns: str | Sequence[str],
        secret_env: str,
        scrub_source: bool = True,
        when: str | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class PstreamDeleteDataByQuery(_PstreamDeleteDataByQuery):
    r"""Delete the kept rows that match a CFXQL query, once every step has succeeded. It gives those rows.

    limit: At most so many rows. 0 means all.
    """
    def __init__(
        self,
        query: str,
        name: str | PathLike[str],
        limit: int = 0,
        **hints: Unpack[_Hints],
    ) -> None: ...

class QueryPersistentStream(_QueryPersistentStream):
    r"""The kept rows that match a CFXQL query, in the order in which they were written.

    limit: At most so many rows. 0 means all.
    """
    def __init__(
        self,
        query: str,
        name: str | PathLike[str],
        limit: int = 0,
        **hints: Unpack[_Hints],
    ) -> None: ...

class ReadStream(_ReadStream):
    r"""Read a stream from the group's position to its present end, or without end under `--follow`. The position moves
    once every sink has published. A message that is not a JSON object gives the column `raw`.

    name: `NULL` reads nothing.

    group: Readers of one group share the rows. By default each pipeline has its own. `'-'` keeps no position.

    offset_reset: `earliest`, `latest`. Where a new group starts.

    schema: `'column:type,...'`. The rows are then not held back to settle their types.

    window: Under `--follow` on a cluster: rows are published in windows this long, a minute by default.
    """
    def __init__(
        self,
        name: str | PathLike[str],
        group: str | PathLike[str] | None = None,
        offset_reset: Literal['earliest', 'latest'] = 'earliest',
        schema: str | Sequence[str] | Mapping[str, Any] | None = None,
        window: str | timedelta | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class Recall(_Recall):
    r"""Replace the rows with a dataset.

    return_empty: Take a dataset that does not exist for an empty one.
    """
    def __init__(
        self,
        name: str | PathLike[str],
        return_empty: bool = False,
        **hints: Unpack[_Hints],
    ) -> None: ...

class RecallQuery(_RecallQuery):
    r"""Replace the rows with those of a dataset that match a CFXQL query.

    query: It may end with GET.

    return_empty: Take a dataset that does not exist for an empty one.
    """
    def __init__(
        self,
        name: str | PathLike[str],
        query: str = '*',
        return_empty: bool = False,
        **hints: Unpack[_Hints],
    ) -> None: ...

class Redact(_Redact):
    r"""Mask personal data inside free text.

    kinds: `email`, `ip`, `card`, `ssn`. By default all four, or none if `expr` is given. A card's number must pass
    Luhn's check.

    expr: A Python regex whose matches are masked too.

    when: CFXQL. Other rows pass untouched.
    """
    def __init__(
        self,
        columns: str | Sequence[str],
        kinds: str | Sequence[Literal['email', 'ip', 'card', 'ssn']] | None = None,
        expr: str | None = None,
        char: str = '*',
        when: str | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class RenameColumns(_RenameColumns):
    r"""Rename columns, all at once, so that two can swap. A name that another column keeps is refused.

    pairs: `new = 'old'` pairs.
    """
    def __init__(
        self,
        pairs: Mapping[str, str] = ...,
        **more_pairs: str,
    ) -> None: ...

class ReplaceData(_ReplaceData):
    r"""Replace every match of a Python regex. The columns become text.

    replace: May refer to groups, as in `re.sub`.

    when: CFXQL. Other rows pass untouched.
    """
    def __init__(
        self,
        columns: str | Sequence[str],
        expr: str,
        replace: str | PathLike[str] = '',
        when: str | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class Route(_Route):
    r"""Put each record to all the rules of a ruleset. It gives a dict, with the rows that each rule sends by its name.
    The ruleset's source and destinations are not used.

    ruleset: Its path or URL or, with `config`, its name.

    raw: Give each record's JSON text in `raw`, and not its columns.

    plugins: Folders of Python files with functions and operators of your own.
    """
    def __init__(
        self,
        ruleset: Any,
        config: str | PathLike[str] | None = None,
        raw: bool = False,
        plugins: str | PathLike[str] | Sequence[str | PathLike[str]] | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class SafeFilter(_SafeFilter):
    r"""A filter that takes a missing column for null.
    """
    def __init__(
        self,
        query: str,
        **hints: Unpack[_Hints],
    ) -> None: ...

class Sample(_Sample):
    r"""Keep rows chosen at random, in their order.

    n: Exactly so many rows, or all if there are fewer. Below 1, that fraction of the rows, rounded.

    replace: A row may be chosen several times, so that more may go out than came in.

    seed: The same seed chooses the same rows of the same input.
    """
    def __init__(
        self,
        n: float,
        replace: bool = False,
        seed: int | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class Save(_Save):
    r"""Save a dataset in the workspace, atomically. Later steps of the same run can recall it.

    name: One that starts with `temp-` lasts only for the run.

    append: By default, only what comes from a stream or `new_only` is appended, and not to a `temp-` dataset.

    schema: A JSON Schema, as for `dm:validate-data`. The dataset stays bound to it: a row that fails it is a row
    error.

    allow_network: Let the schema's `$ref` be fetched.

    load_id: Names this input, so that appending it again adds nothing. Files are known by their content without it.
    """
    def __init__(
        self,
        name: str | PathLike[str],
        append: bool | None = None,
        schema: Any = None,
        allow_network: bool = False,
        load_id: str | PathLike[str] | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class SaveFile(_SaveFile):
    r"""Write one file in row order, or a folder of parts in parallel. The output appears whole or not at all.

    filename: A path or URL. One that ends in `/` is a folder. One that ends in `.gz`, `.zst`, `.bz2` or `.xz` is
    compressed.

    format: `lines`, `csv`, `tsv`, `json`, `jsonl`, `parquet`, `xlsx`. By default the extension says. A folder's
    default is Parquet.

    partition_by: Give a folder a `column=value` subfolder for each value.

    mode: `replace`, `append`, `replace-partitions`. By default, append what comes from a stream or `new_only`, and
    otherwise replace.

    compression: `gzip`, `zstd`, `bz2`, `xz`. For the parts of a folder in a text format. Parquet is always
    compressed inside, with zstd.

    sep: For CSV.

    load_id: Names this input, so that appending it again adds nothing. Files are known by their content without it.
    """
    def __init__(
        self,
        filename: str | PathLike[str],
        format: Literal['lines', 'csv', 'tsv', 'json', 'jsonl', 'parquet', 'xlsx'] | None = None,
        partition_by: str | Sequence[str] | None = None,
        mode: Literal['replace', 'append', 'replace-partitions'] | None = None,
        compression: Literal['gzip', 'zstd', 'bz2', 'xz'] | None = None,
        sep: Any = None,
        load_id: str | PathLike[str] | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class SelectColumns(_SelectColumns):
    r"""Keep columns by regexes, which are matched from the start of the name.
    """
    def __init__(
        self,
        include: str | None = None,
        exclude: str | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class SetTracingContext(_SetTracingContext):
    r"""Label the job. The labels are this step's display data, which a runner's console shows. Rows pass on.

    pairs: `name = 'value'` pairs. They are stored with the job, so keep secrets out.
    """
    def __init__(
        self,
        pairs: Mapping[str, str | PathLike[str]] = ...,
        **more_pairs: str | PathLike[str],
    ) -> None: ...

class Sleep(_Sleep):
    r"""Wait, once all the rows have come, and then pass them on. In windows, each window waits.

    seconds: Up to a day.
    """
    def __init__(
        self,
        seconds: float,
        **hints: Unpack[_Hints],
    ) -> None: ...

class Sort(_Sort):
    r"""Sort the whole input. The sort is stable, and nulls come last.

    order: `asc`, `ascending`, `desc`, `descending`. One for all the columns, or one for each.
    """
    def __init__(
        self,
        columns: str | Sequence[str],
        order: str | Sequence[Literal['asc', 'ascending', 'desc', 'descending']] = ...,
        **hints: Unpack[_Hints],
    ) -> None: ...

class StringToColumns(_StringToColumns):
    r"""Cut a text into columns. The last one takes all that is left, and those with no piece are null.

    seps: Plain texts, any of which cuts: `':,/'`. One that starts or ends with a comma is taken whole, so give
    `seps` twice for a comma and something else.

    when: CFXQL. Other rows pass untouched.
    """
    def __init__(
        self,
        from_: str,
        to: str | Sequence[str],
        seps: str | PathLike[str] | Sequence[str | PathLike[str]] = ...,
        when: str | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class Summarize(_Summarize):
    r"""Add `summary`.

    model: The name or folder of a sequence-to-sequence model. It reads at most the first 1,024 tokens of a text.

    when: CFXQL. Other rows pass untouched.
    """
    def __init__(
        self,
        description_col: str,
        model: str | PathLike[str] = 'google-t5/t5-small',
        max_tokens: int = 60,
        when: str | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class Tail(_Tail):
    r"""Keep the last rows.
    """
    def __init__(
        self,
        n: int = 10,
        **hints: Unpack[_Hints],
    ) -> None: ...

class TimeFilter(_TimeFilter):
    r"""A filter that must hold a time test.
    """
    def __init__(
        self,
        query: str,
        **hints: Unpack[_Hints],
    ) -> None: ...

class ToJson(_ToJson):
    r"""Write each row's columns as the text of one JSON object.

    include_columns: By default all.

    keep_original_columns: If not, the columns that went into the object are dropped.
    """
    def __init__(
        self,
        output_column: str = 'json',
        include_columns: str | Sequence[str] | None = None,
        keep_original_columns: bool = True,
        **hints: Unpack[_Hints],
    ) -> None: ...

class ToRows(_ToRows):
    r"""Plain dicts, each with its event timestamp, for any other Beam transform.

    columns: By default all.
    """
    def __init__(
        self,
        columns: str | Sequence[str] | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class ToType(_ToType):
    r"""Convert columns. Null stays null, and empty text becomes null. A value that does not convert exactly is a row
    error.

    type: `str`, `int`, `float`, `bool`.

    when: CFXQL. Other rows pass untouched.
    """
    def __init__(
        self,
        columns: str | Sequence[str],
        type: Literal['str', 'int', 'float', 'bool'],
        when: str | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class Transpose(_Transpose):
    r"""Turn columns into rows, with their names in `column`. The input may have up to 10,000 rows and ten million
    cells.

    header_column: Its values name the new columns, which are otherwise numbered from 0.
    """
    def __init__(
        self,
        header_column: str | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class ValidateData(_ValidateData):
    r"""Test each row, as a JSON object, against a JSON Schema. A null counts as absent unless its property's schema
    names null.

    schema: The name of a file in the workspace's `schemas` folder, without `.json`; a path; or a URL. In Python,
    also the schema itself.

    allow_network: Let a `$ref` be fetched from a URL.

    action: `fail`, `reject`, or `tag`, which keeps the row with the reason in `meta_<bot>_message`. Unstated, a
    failing row is a row error: it fails the job unless there is a rejects output.
    """
    def __init__(
        self,
        schema: Any,
        allow_network: bool = False,
        action: Literal['fail', 'reject', 'tag'] | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class VerifyChecksum(_VerifyChecksum):
    r"""Check the checksums that `dm:add-checksum` added, given the same parameters.

    columns: By default all but the checksums.

    checksum_type: `rows-only`, `rows-and-dataset`. The dataset form also reveals added, dropped and repeated rows.

    secret_env: The name of an environment variable with a key. Only a keyed checksum resists deliberate tampering.

    action: `fail`, `reject`, or `tag`, which keeps the row with the reason in `meta_<bot>_message`. Unstated, a
    failing row is a row error: it fails the job unless there is a rejects output.
    """
    def __init__(
        self,
        columns: str | Sequence[str] | None = None,
        checksum_type: Literal['rows-only', 'rows-and-dataset'] = 'rows-only',
        row_checksum_column: str = 'rda_row_checksum',
        dataset_checksum_column: str = 'rda_dataset_checksum',
        secret_env: str | None = None,
        action: Literal['fail', 'reject', 'tag'] | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class WindowBy(_WindowBy):
    r"""Put each row in the fixed window of its own time. `beam.WindowInto` would move whole batches.

    timestamp: Timestamps, date text, or numbers since the epoch. A row without one is a row error.

    allowed_lateness: Let the runner drop rows that come this long after their window has closed. By default none is
    dropped.
    """
    def __init__(
        self,
        timestamp: str,
        size: str | timedelta,
        allowed_lateness: str | timedelta | None = None,
        **hints: Unpack[_Hints],
    ) -> None: ...

class WriteStream(_WriteStream):
    r"""Publish each row as a JSON object, at least once. A row that is too large for the broker is a row error.

    name: `NULL` writes nothing. If the stream is persistent, the rows are also kept.
    """
    def __init__(
        self,
        name: str | PathLike[str],
        **hints: Unpack[_Hints],
    ) -> None: ...
