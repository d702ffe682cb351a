"""Where a cluster is, and how to log in to it."""

import os
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from beam_rda.errors import ParameterError, import_extra
from beam_rda.hub.lake import Settings


class Cluster(Settings):
    host: str
    port: Annotated[int, Field(gt=0, lt=65536)] = 21050
    tls: bool = True
    ca_file: str | None = None
    """The authority that signed the certificates of Impala and of WebHDFS, if it is not a public one."""
    user: str | None = None
    password_env: Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")] | None = None
    """With this, the user logs in to Impala by LDAP."""
    kerberos: bool = False
    """For HDFS and, unless there is a password, for Impala."""
    kerberos_service: str = "impala"
    webhdfs: Annotated[str, Field(pattern=r"^https?://[^@/?#]+/?$")]
    staging: Annotated[str, Field(pattern=r"^(hdfs://[A-Za-z0-9_.:-]+)?(/[A-Za-z0-9_.-]+)+/?$")]
    """A folder of HDFS in which both this user and Impala may write. It also records what each table has taken."""

    @model_validator(mode="after")
    def _has_a_user(self) -> Self:
        if self.password_env and not self.user:
            raise ValueError("password_env needs a user")
        return self

    def password(self) -> str | None:
        """A directory would take an empty one for an anonymous login."""
        if self.password_env and not os.environ.get(self.password_env):
            raise ParameterError("The environment variable that password_env names is not set.", "profile")
        return self.password_env and os.environ[self.password_env]

    def gssapi(self) -> Any:
        return import_extra("kerberos", "kerberos")
