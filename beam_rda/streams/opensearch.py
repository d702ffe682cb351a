"""A connection to OpenSearch, with searches and bulk requests whose every item is accounted for."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from beam_rda.errors import StreamError, UnreachableError, import_extra
from beam_rda.streams.servers import Server

opensearch, helpers = (import_extra(name, "opensearch") for name in ("opensearchpy", "opensearchpy.helpers"))

_FIRST_PAUSE_SECONDS = 0.5
_SCROLL = "30m"


class OpenSearch:
    def __init__(self, server: Server) -> None:
        self.url, user = server.url, server.setting("USER")
        self.client = opensearch.OpenSearch(
            server.url,
            http_auth=user and (user, server.setting("PASSWORD") or ""),
            ca_certs=server.setting("CA"),
            client_cert=server.setting("CERT"),
            client_key=server.setting("KEY"),
            verify_certs=True,
            timeout=120,
        )

    @contextmanager
    def explained(self) -> Iterator[Any]:
        """Gives the client. The server's own reasons may quote a value, so only their kind is told."""
        try:
            yield self.client
        except opensearch.SSLError as error:
            raise StreamError(f"{self.url}: {error.error}") from None
        except opensearch.ConnectionError:
            raise UnreachableError(f"{self.url}: OpenSearch does not answer.") from None
        except opensearch.TransportError as error:
            kind = UnreachableError if error.status_code in (429, 502, 503, 504) else StreamError
            raise kind(f"{self.url}: OpenSearch answered {error.status_code}: {str(error.error)[:80]}") from None

    def hits(self, index: str, body: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Of all that is written by now. The client's `scan` takes an empty page for the end, even if shards failed."""
        with self.explained() as client:
            self._check_whole(client.indices.refresh(index=index))
            page = client.search(index=index, body=body, size=2000, scroll=_SCROLL, allow_partial_search_results=False)
            try:
                while found := self._check_whole(page)["hits"]["hits"]:
                    yield from found
                    page = client.scroll(body={"scroll_id": page["_scroll_id"], "scroll": _SCROLL})
            finally:
                if scroll := page.get("_scroll_id"):
                    client.clear_scroll(body={"scroll_id": [scroll]}, ignore=404)

    def _check_whole(self, reply: dict[str, Any]) -> dict[str, Any]:
        if reply["_shards"]["failed"] or reply.get("timed_out"):
            raise UnreachableError(f"{self.url}: some of the index's shards did not answer.")
        return reply

    def create(self, index: str, mappings: dict[str, Any]) -> None:
        """An index that exists is left as it is."""
        with self.explained() as client:
            try:
                client.indices.create(index=index, body={"mappings": mappings})
            except opensearch.RequestError as error:
                if error.error != "resource_already_exists_exception":
                    raise

    def bulk(self, actions: Iterable[tuple[dict[str, Any], str | None]], harmless: Iterable[int] = ()) -> None:
        """Each action comes with its document's JSON. Items that are refused for load are sent again."""
        with self.explained() as client:
            results = helpers.streaming_bulk(
                client,
                actions,
                chunk_size=5000,
                max_chunk_bytes=10 << 20,
                expand_action_callback=lambda pair: pair,
                raise_on_error=False,
                max_retries=6,
                initial_backoff=_FIRST_PAUSE_SECONDS,
                yield_ok=False,
            )
            items = [item for _, result in results for item in result.values() if item["status"] not in harmless]
        if items:
            kind = UnreachableError if all(item["status"] in (429, 503) for item in items) else StreamError
            cause = items[0].get("error", {}).get("type", items[0]["status"])
            raise kind(f"{self.url}: OpenSearch refused {len(items):,} documents, the first with {cause}.")
