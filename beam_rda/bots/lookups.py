"""Bots that look addresses up: in DNS, and in MaxMind's databases."""

import ipaddress
import os
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, lru_cache
from typing import Annotated, Any
from urllib.parse import urlsplit

import polars as pl
from pydantic import Field

from beam_rda.core.parameters import Column, Columns, Text, checked
from beam_rda.core.run import Run
from beam_rda.core.shapes import ValueBot
from beam_rda.core.storage import absolute, explained, is_local, reading, shown
from beam_rda.errors import FileError, ParameterError, import_extra
from beam_rda.values.columns import get, put
from beam_rda.values.text import text_of

_CONCURRENT_QUERIES = 64
_CACHED_ANSWERS = 200_000


def _server(text: str) -> tuple[str, int]:
    parts = urlsplit(f"//[{text}]" if text.count(":") > 1 and "[" not in text else f"//{text}")
    try:
        return str(ipaddress.ip_address(parts.hostname or "")), parts.port or 53
    except ValueError:
        raise ValueError("it must be an IP address, with :port if that is not 53") from None


class DnsLookup(ValueBot):
    from_cols: Columns
    to_cols: Columns
    keep_value: bool = False
    """On a miss, give the input in place of null."""
    nameserver: Annotated[str, checked(_server)] | None = None
    """By default the machine's own."""
    timeout: Annotated[float, Field(gt=0)] = 2
    """Seconds. The summary counts `dns_timeouts`, which include a server's failures, apart from `dns_misses`."""

    def check(self) -> None:
        self.paired("from_cols", "to_cols")
        import_extra("dns.resolver", "dns")

    def ask(self, text: str) -> str | None:
        raise NotImplementedError

    @cached_property
    def _resolver(self) -> Any:
        resolver = import_extra("dns.resolver", "dns").Resolver(configure=self.nameserver is None)
        if self.nameserver:
            address, resolver.port = _server(self.nameserver)
            resolver.nameservers = [address]
        resolver.lifetime, resolver.timeout = self.timeout, self.timeout / 2  # a lost packet gets a second try
        return resolver

    @cached_property
    def _answer(self) -> Any:
        """An answer or a miss is remembered; a time-out raises, and is not."""
        import dns.exception
        import dns.resolver

        def answer(text: str) -> str | None:
            try:
                return self.ask(text.strip())
            except (dns.resolver.LifetimeTimeout, dns.resolver.NoNameservers):
                raise TimeoutError from None
            except (dns.exception.DNSException, ValueError):
                return None

        return lru_cache(_CACHED_ANSWERS)(answer)

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        for texts, target in zip([text_of(get(frame, name)) for name in self.from_cols], self.to_cols, strict=True):
            with ThreadPoolExecutor(_CONCURRENT_QUERIES) as pool:
                asked = {text: pool.submit(self._answer, text) for text in texts.drop_nulls().unique() if text.strip()}
            late = [text for text, future in asked.items() if isinstance(future.exception(), TimeoutError)]
            answers = {text: asked[text].result() for text in asked.keys() - late}
            found = texts.replace_strict(answers, default=None, return_dtype=pl.String)
            timeouts = texts.is_in(late).sum()
            self.step.count(dns_timeouts=timeouts, dns_misses=texts.count() - found.count() - timeouts)
            frame = put(frame, target, found.fill_null(texts) if self.keep_value else found)
        return frame


class DnsIpToName(DnsLookup, name="dm:dns-ip-to-name"):
    """Look up the name of each IP address. Look-ups run concurrently, and each worker remembers its answers."""

    example = "@dm:dns-ip-to-name  from_cols = 'ip' & to_cols = 'name' & nameserver = '$nameserver'"

    def ask(self, text: str) -> str | None:
        return min(record.target.to_text(omit_final_dot=True) for record in self._resolver.resolve_address(text))


class DnsNameToIp(DnsLookup, name="dm:dns-name-to-ip"):
    """Look up each name's lowest IPv4 address, or else its lowest IPv6 address."""

    example = "@dm:dns-name-to-ip  from_cols = 'host' & to_cols = 'address' & nameserver = '$nameserver'"

    def ask(self, text: str) -> str | None:
        for kind in ("A", "AAAA"):
            if records := self._resolver.resolve(text, kind, raise_on_no_answer=False, search=True).rrset:
                return min((record.address for record in records), key=ipaddress.ip_address)
        return None


_GEO: dict[str, tuple[str, pl.DataType]] = {
    "accuracy_radius": ("location.accuracy_radius", pl.Int64()),
    "autonomous_system_number": ("autonomous_system_number", pl.Int64()),
    "autonomous_system_organization": ("autonomous_system_organization", pl.String()),
    "city_name": ("city.names.en", pl.String()),
    "continent_code": ("continent.code", pl.String()),
    "continent_name": ("continent.names.en", pl.String()),
    "country_iso_code": ("country.iso_code", pl.String()),
    "country_name": ("country.names.en", pl.String()),
    "is_in_european_union": ("country.is_in_european_union", pl.Int64()),
    "is_satellite_provider": ("traits.is_satellite_provider", pl.Int64()),
    "latitude": ("location.latitude", pl.Float64()),
    "locale_code": ("locale", pl.String()),
    "longitude": ("location.longitude", pl.Float64()),
    "metro_code": ("location.metro_code", pl.Int64()),
    "network": ("network", pl.String()),
    "postal_code": ("postal.code", pl.String()),
    "status": ("status", pl.String()),
    "subdivision_1_iso_code": ("subdivisions.0.iso_code", pl.String()),
    "subdivision_1_name": ("subdivisions.0.names.en", pl.String()),
    "subdivision_2_iso_code": ("subdivisions.1.iso_code", pl.String()),
    "subdivision_2_name": ("subdivisions.1.names.en", pl.String()),
    "time_zone": ("location.time_zone", pl.String()),
}
_PATHS = [[int(key) if key.isdigit() else key for key in path.split(".")] for path, _ in _GEO.values()]


class Lookup(ValueBot, name="geomap:lookup"):
    """Add 22 `geo_` columns from MaxMind databases. `geo_status` is `found`, `not-found`, `private` or `invalid`."""

    example = (
        "@geomap:lookup  ipaddress_column = 'ip' & city_db = '$city_db'\n"
        "--> *dm:filter  * GET ip, geo_status, geo_city_name"
    )

    ipaddress_column: Column
    city_db: Text | None = None
    """The path or URL of a City or Country MMDB file. By default, `$RDA_CITY_DB`."""
    asn_db: Text | None = None
    """The same for an ASN file. By default, `$RDA_ASN_DB`."""

    def look(self, run: Run) -> None:
        given = (self.city_db or os.environ.get("RDA_CITY_DB"), self.asn_db or os.environ.get("RDA_ASN_DB"))
        self.urls = [absolute(url) for url in given if url]
        if not self.urls:
            raise ParameterError(
                "geomap:lookup needs city_db or asn_db: the path of an MMDB file, such as GeoLite2-City.mmdb."
            )
        for url in filter(is_local, self.urls):
            _database(url).close()

    @cached_property
    def _databases(self) -> list[Any]:
        return [_database(url) for url in self.urls]

    @cached_property
    def _row(self) -> Any:
        """Addresses of one network share a row, which is worked out once."""

        @lru_cache(_CACHED_ANSWERS)
        def of_network(network: Any) -> tuple[Any, ...]:
            record: dict[str, Any] = {"country": {}, "traits": {}}
            for found, length in reversed([_get(database, network.network_address) for database in self._databases]):
                record |= {**found, "network": str(network.supernet(new_prefix=length))} if found else {}
            if "network" not in record:
                return _fields({"status": "not-found" if network.network_address.is_global else "private"})
            flags = {
                "country": {"is_in_european_union": 0, **record["country"]},
                "traits": {"is_satellite_provider": 0, **record["traits"]},
            }
            return _fields(record | flags | {"status": "found", "locale": "en"})

        @lru_cache(_CACHED_ANSWERS)
        def of_text(text: str) -> tuple[Any, ...]:
            try:
                address = ipaddress.ip_address(text.strip().partition("%")[0])
            except ValueError:
                return _fields({"status": "invalid"} if text.strip() else {})
            address = getattr(address, "ipv4_mapped", None) or address
            hits = [_get(database, address) for database in self._databases]
            if not any(found for found, _ in hits):
                return _fields({"status": "not-found" if address.is_global else "private"})
            return of_network(ipaddress.ip_network((address, max(length for _, length in hits)), strict=False))

        return of_text

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        texts = text_of(get(frame, self.ipaddress_column))
        distinct = texts.drop_nulls().unique()
        rows: dict[tuple[Any, ...], int] = {}
        places = [rows.setdefault(self._row(text), len(rows)) for text in distinct.to_list()]
        table = pl.DataFrame(
            list(rows), {f"geo_{name}": dtype for name, (_, dtype) in _GEO.items()}, orient="row", strict=False
        )
        return frame.with_columns(
            table[
                texts.replace_strict(distinct, pl.Series(places, dtype=pl.UInt32), default=None, return_dtype=pl.UInt32)
            ]
        )


def _get(database: Any, address: Any) -> tuple[Any, int]:
    return (None, 0) if address.version > database.metadata().ip_version else database.get_with_prefix_len(address)


def _fields(record: dict[str, Any]) -> tuple[Any, ...]:
    def at(path: list[Any]) -> Any:
        value: Any = record
        try:
            for key in path:
                value = value[key]
        except LookupError:
            return None
        return int(value) if isinstance(value, bool) else value

    return tuple(map(at, _PATHS))


def _database(url: str) -> Any:
    maxminddb = import_extra("maxminddb", "geo")
    try:
        if is_local(url):
            with explained(url, "read"):
                return maxminddb.open_database(url)
        with reading(url) as file:
            return maxminddb.open_database(file, maxminddb.MODE_FD)
    except maxminddb.InvalidDatabaseError:
        raise FileError(f"{shown(url)}: the file is not a MaxMind database.") from None
