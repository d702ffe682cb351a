"""Who may use the page: whoever has the token, or an LDAP password."""

import os
import secrets
import ssl
import time
from collections import deque
from contextlib import suppress
from typing import Any, TypeVar

import ldap3
from ldap3.core.exceptions import LDAPException
from ldap3.utils.dn import escape_rdn

from beam_rda.errors import DatabaseError, LimitError, ParameterError
from beam_rda.hub.lake import Login

T = TypeVar("T", bound=dict[str, Any])
SESSION_SECONDS = 12 * 3600
_TRIES, _TRY_SECONDS = 10, 60
_MOST_KEPT = 10_000


class Logins:
    def __init__(self, login: Login) -> None:
        self.login, self.token = login, os.environ.get(login.token_env or "", "")
        if login.token_env and not self.token:
            raise ParameterError(f"The environment variable {login.token_env}, for the token, is not set.")
        if login.ldap_url and "{user}" not in login.ldap_user:
            raise ParameterError("ldap_user must hold {user}.")
        self.kinds = [kind for kind, given in (("token", self.token), ("ldap", login.ldap_url)) if given]
        self._sessions: dict[str, float] = {}
        self._tries: dict[str, deque[float]] = {}

    def admits(self, session: str) -> bool:
        return not self.kinds or self._sessions.get(session, 0) > time.time()

    def close(self, session: str) -> None:
        self._sessions.pop(session, None)

    def open(self, peer: str, user: str, password: str) -> str | None:
        """A new session. With no user, the password is the token."""
        tries = _bounded(self._tries).setdefault(peer, deque(maxlen=_TRIES))
        if len(tries) == _TRIES and tries[0] > time.monotonic() - _TRY_SECONDS:
            raise LimitError("Too many failed logins. Wait a minute.")
        tries.append(started := time.monotonic())
        # A server takes an empty password for an anonymous bind, which succeeds.
        if not password or not (self._binds(user, password) if user else self._is_token(password)):
            return None
        with suppress(ValueError):
            tries.remove(started)
        _bounded(self._sessions)[session := secrets.token_urlsafe()] = time.time() + SESSION_SECONDS
        return session

    def _is_token(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(errors="replace"), self.token.encode())

    def _binds(self, user: str, password: str) -> bool:
        """Never in the clear: `ldap://` means StartTLS."""
        if not self.login.ldap_url:
            return False
        name = self.login.ldap_user.replace("{user}", escape_rdn(user))
        try:
            server = ldap3.Server(
                self.login.ldap_url, tls=_Verified(self.login.ldap_ca_file), connect_timeout=10, get_info=ldap3.NONE
            )
            connection = ldap3.Connection(server, name, password.encode(), receive_timeout=10, auto_referrals=False)
            connection.open(read_server_info=False)
            try:
                if not (server.ssl or connection.start_tls(read_server_info=False)):
                    raise DatabaseError("The LDAP server does not offer TLS.")
                return bool(connection.bind(read_server_info=False))
            finally:
                connection.unbind()
        except (LDAPException, OSError) as error:
            raise DatabaseError(f"The LDAP server cannot be asked: {error}") from None


class _Verified(ldap3.Tls):
    """ldap3's own check of the host name knows no IP addresses, and by default it verifies nothing."""

    def __init__(self, ca_file: str | None) -> None:
        super().__init__()
        self.context = ssl.create_default_context(cafile=ca_file)

    def wrap_socket(self, connection: ldap3.Connection, do_handshake: bool = False) -> None:
        connection.socket = self.context.wrap_socket(connection.socket, server_hostname=connection.server.host)


def _bounded(kept: T) -> T:
    if len(kept) > _MOST_KEPT:
        kept.pop(next(iter(kept)), None)
    return kept
