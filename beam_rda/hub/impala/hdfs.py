"""Files in HDFS, through WebHDFS."""

import getpass
import re
from contextlib import suppress
from typing import IO, Any
from urllib.parse import quote, urlsplit

import requests

from beam_rda.errors import DatabaseError
from beam_rda.hub.impala.cluster import Cluster

_SECONDS = (30, 600)
"""To connect, and to answer."""


class Hdfs:
    """A path may be a whole hdfs:// URL. What is missing counts as empty."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self.http = cluster, requests.Session()

    def listing(self, folder: str) -> dict[str, dict[str, Any]]:
        reply = self._ask("GET", "LISTSTATUS", folder)
        return {each["pathSuffix"]: each for each in reply.json()["FileStatuses"]["FileStatus"]} if reply else {}

    def size(self, folder: str) -> int:
        reply = self._ask("GET", "GETCONTENTSUMMARY", folder)
        return reply.json()["ContentSummary"]["length"] if reply else 0

    def read(self, path: str) -> bytes | None:
        reply = self._ask("GET", "OPEN", path)
        return reply.content if reply else None

    def write(self, path: str, content: bytes | IO[bytes]) -> None:
        if self._ask("PUT", "CREATE", path, content).status_code != 201:
            raise DatabaseError(f"{self.cluster.webhdfs} did not take {path}. Is it the address of WebHDFS?")

    def rename(self, path: str, new: str) -> None:
        """Atomic. Nothing happens if the new name is taken."""
        self._ask("PUT", "RENAME", path, destination=_path(new))

    def remove(self, path: str) -> None:
        self._ask("DELETE", "DELETE", path, recursive="true")

    def _ask(self, method: str, operation: str, path: str, content: Any = None, **more: str) -> requests.Response:
        """The name node sends whatever concerns a file's content on to a data node."""
        base, place = self.cluster.webhdfs.rstrip("/"), f"WebHDFS at {self.cluster.webhdfs}: {path}"
        options: dict[str, Any] = {"timeout": _SECONDS, "verify": self.cluster.ca_file or True}
        options["allow_redirects"] = False
        who = {} if self.cluster.kerberos else {"user.name": self.cluster.user or getpass.getuser()}
        try:
            url, query = f"{base}/webhdfs/v1{quote(_path(path))}", {"op": operation, **who, **more}
            reply = self.http.request(method, url, query, headers=self._credentials(place), **options)
            if reply.is_redirect:
                url, kind = reply.headers["Location"], {"Content-Type": "application/octet-stream"}
                if base.startswith("https:") and not url.startswith("https:"):
                    raise DatabaseError(f"{place}: the data node does not use TLS.")
                reply = self.http.request(method, url, data=content, headers=kind, **options)
        except OSError as error:
            raise DatabaseError(f"{place}: {_without_queries(str(error))}") from None
        if reply.status_code < 300:
            return reply
        cause = f"{reply.status_code} {reply.reason}"
        with suppress(ValueError, KeyError):
            failure = reply.json()["RemoteException"]
            if failure["exception"] == "FileNotFoundException" and operation != "CREATE":
                return reply
            cause = failure["message"].splitlines()[0]
        raise DatabaseError(f"{place}: {_without_queries(cause)}")

    def _credentials(self, place: str) -> dict[str, str]:
        if not self.cluster.kerberos:
            return {}
        gssapi = self.cluster.gssapi()
        try:
            context = gssapi.authGSSClientInit(f"HTTP@{urlsplit(self.cluster.webhdfs).hostname}")[1]
            gssapi.authGSSClientStep(context, "")
        except gssapi.KrbError as error:
            raise DatabaseError(f"{place}: {error}") from None
        return {"Authorization": f"Negotiate {gssapi.authGSSClientResponse(context)}"}


def _path(url: str) -> str:
    return re.sub(r"^\w+://[^/]*", "", url)


def _without_queries(message: str) -> str:
    """That of a data node's URL holds a token."""
    return re.sub(r"\?\S+", "", message)[:500]
