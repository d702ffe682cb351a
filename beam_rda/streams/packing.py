"""What Kinesis producers do to records: KPL's aggregation, and gzip or Snappy."""

import gzip
import hashlib
import io
import zlib
from contextlib import suppress

import pyarrow as pa
from google.protobuf import empty_pb2, message, unknown_fields

_KPL = b"\xf3\x89\x9a\xc2"
_LARGEST = 128 << 20


def unpacked(data: bytes, compression: str | None) -> list[bytes]:
    """A record that only looks packed, or that would pass 128 MB, is given as it is."""
    parts, room = [data], _LARGEST
    if data.startswith(_KPL) and hashlib.md5(data[4:-16], usedforsecurity=False).digest() == data[-16:]:
        with suppress(message.DecodeError):
            parts = [each for record in _third_fields(data[4:-16]) for each in _third_fields(record)]
    for at, part in enumerate(parts if compression else []):
        parts[at] = _inflated(part, compression, room)
        room = max(0, room - len(parts[at]))
    return parts


def _third_fields(data: bytes) -> list[bytes]:
    """In KPL's schema, both an aggregate's records and a record's data are field 3."""
    fields = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(data))
    return [each.data for each in fields if each.field_number == 3 and isinstance(each.data, bytes)]


def _inflated(data: bytes, compression: str | None, room: int) -> bytes:
    with suppress(zlib.error, pa.ArrowException, OSError, EOFError, StopIteration):
        if data.startswith(b"\x1f\x8b"):
            whole = gzip.GzipFile(fileobj=io.BytesIO(data)).read(room + 1)
            return whole if len(whole) <= room else data
        if compression == "snappy":
            head = data[: 1 + next(at for at, byte in enumerate(data[:5]) if byte < 128)]
            size = sum((byte & 127) << 7 * at for at, byte in enumerate(head))
            return pa.decompress(data, size, "snappy", asbytes=True) if size <= room else data
    return data


def packed(data: bytes, compression: str | None) -> bytes:
    return pa.compress(data, compression, asbytes=True) if compression else data
