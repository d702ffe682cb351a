"""Writing one object, and reading it whole or not at all."""

import datetime as dt
import hashlib
import hmac
import json
import os
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from beam_rda.archive import encodings, skipping
from beam_rda.archive.entries import OWN_COLUMNS, TIME, UNDATED, Entry, bloom_path
from beam_rda.core import publishing
from beam_rda.core.storage import read_bytes, shown
from beam_rda.errors import FileError, ParameterError
from beam_rda.languages.times.epoch import moment
from beam_rda.values.privacy import secret_in
from beam_rda.values.type_names import name_of

_NONCE_BYTES, _SHORTEST_SECRET = 12, 32


@dataclass(frozen=True)
class Objects:
    root: str
    secret_env: str | None = None
    """The name of the variable that holds the key. The key itself is read where it is used."""

    def write(
        self,
        frame: pl.DataFrame,
        writer: str,
        partition: str,
        window: int | None,
        format: str,
        sources: dict[str, list[int]],
        bloom_columns: Sequence[str] = (),
    ) -> Entry:
        """An encrypted object gets no bounds and no Bloom filters, which would give values away."""
        folder = UNDATED if window is None else moment(window).date().isoformat().replace("-", "/")
        start = UNDATED if window is None else f"{folder.replace('/', '')}T{moment(window):%H%M%S}Z"
        extension = encodings.EXTENSIONS[format] + ".aes" * bool(self.secret_env)
        path = f"{partition}/{folder}/{start}-{writer}-{secrets.token_hex(5)}.{extension}"
        frame = encodings.storable(frame, format)
        data, times, theirs = encodings.encode(frame, format), frame[TIME].dt.epoch("us"), frame.drop(OWN_COLUMNS)
        if self.secret_env:
            data = (nonce := os.urandom(_NONCE_BYTES)) + self._cipher().encrypt(nonce, data, path.encode())
        publishing.replace_file(f"{self.root}/{path}", data)
        blooms = json.dumps(skipping.blooms_of(theirs, bloom_columns)).encode() if bloom_columns else None
        if blooms:
            publishing.replace_file(f"{self.root}/{bloom_path(path)}", blooms)
        first, last = times.to_frame().select(a=pl.first().min(), b=pl.first().max()).row(0)
        return Entry(
            path,
            partition,
            window,
            first,
            last,
            frame.height,
            size=len(data),
            raw_size=int(theirs.estimated_size()),
            sha256=hashlib.sha256(data).hexdigest(),
            format=format,
            schema={name: name_of(dtype) for name, dtype in frame.schema.items()},
            sources=sources,
            written=dt.datetime.now(dt.UTC).isoformat(timespec="seconds"),
            bounds={} if self.secret_env else skipping.bounds_of(theirs),
            bloom=hashlib.sha256(blooms).hexdigest() if blooms else None,
            key_id=self.key_id(),
        )

    def checked(self, path: str, sha256: str) -> bytes:
        data = read_bytes(url := f"{self.root}/{path}")
        if data is None or hashlib.sha256(data).hexdigest() != sha256:
            raise FileError(f"{shown(url)}: the object {'is missing' if data is None else 'has been altered'}.")
        return data

    def read(self, entry: Entry, wanted: list[str] | None = None) -> pl.DataFrame:
        data = self.checked(entry.path, entry.sha256)
        if entry.key_id:
            from cryptography.exceptions import InvalidTag

            self.require_key(entry)
            try:
                data = self._cipher().decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], entry.path.encode())
            except InvalidTag:
                raise FileError(f"{shown(self.root)}/{entry.path}: the object has been altered.") from None
        return encodings.decode(data, entry.format, entry.types, list(entry.schema) if wanted is None else wanted)

    def blooms(self, entry: Entry) -> dict[str, str]:
        return json.loads(self.checked(bloom_path(entry.path), entry.bloom)) if entry.bloom else {}

    def require_key(self, entry: Entry) -> None:
        if entry.key_id and entry.key_id != self.key_id():
            advice = "with another key" if self.secret_env else "so give secret_env"
            raise FileError(
                f"{shown(self.root)}/{entry.path}: the object is encrypted{' ' if self.secret_env else ', '}{advice}."
            )

    def key_id(self) -> str | None:
        return hmac.new(self._key(), b"key id", "sha256").hexdigest()[:16] if self.secret_env else None

    def _key(self) -> bytes:
        from cryptography.hazmat.primitives import hashes
        from cryptography.hazmat.primitives.kdf.hkdf import HKDF

        secret = secret_in(self.secret_env or "").encode()
        if len(secret) < _SHORTEST_SECRET:
            raise ParameterError("An archive's key needs at least 32 characters. Make one with: openssl rand -hex 32")
        return HKDF(hashes.SHA256(), 32, None, b"beam_rda archive 1").derive(secret)

    def _cipher(self) -> Any:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        return AESGCM(self._key())
