"""Servers that know who a user is: OpenLDAP and MIT Kerberos."""

import subprocess

from .recipes import PASSWORD, USER
from .registries import debian

LDAP_USER = "uid={user},ou=people,dc=test"
REALM = "HUB.TEST"


def _libraries(site, root):
    folder = next(root.glob("usr/lib/*-linux-*"))
    site.environment["LD_LIBRARY_PATH"] = str(folder)
    return folder


def ldap(site):
    """The main port offers StartTLS, and the port `tls` is ldaps."""
    root = debian("slapd")
    _libraries(site, root)
    cert, key = site.certificate()
    settings = [
        *(f"include {root}/etc/ldap/schema/{name}.schema" for name in ("core", "cosine")),
        *(f"TLSCertificateFile {cert}", f"TLSCertificateKeyFile {key}", "sasl-host localhost"),
        "allow bind_anon_dn",  # as Active Directory does: a name with an empty password binds, as nobody
        *("database ldif", "suffix dc=test", f"directory {site.folder}"),
    ]
    config = site.file("slapd.conf", "\n".join(settings) + "\n")
    people = [
        "dn: dc=test\nobjectClass: domain\ndc: test",
        "dn: ou=people,dc=test\nobjectClass: organizationalUnit\nou: people",
        f"dn: {LDAP_USER.format(user=USER)}\nobjectClass: account\nobjectClass: simpleSecurityObject\n"
        f"uid: {USER}\nuserPassword: {PASSWORD}\n",
    ]
    program = root / "usr/sbin/slapd"
    if not (site.folder / "dc=test").exists():
        add = [program, "-T", "add", "-f", config]
        subprocess.run(add, input="\n\n".join(people), text=True, env=site.environment, check=True)
    addresses = f"ldaps://127.0.0.1:{site.port('tls')} ldap://127.0.0.1:{site.port()}"
    return [program, "-d", "0", "-f", config, "-h", addresses]


def kerberos(site):
    """Clients read its krb5.conf. The user's keys are in user.keytab, and those of the services in services.keytab."""
    root = debian("krb5-kdc", "krb5-admin-server")
    plugins, address = _libraries(site, root) / "krb5/plugins", f"127.0.0.1:{site.port()}"
    config = f"""
        [libdefaults]
        default_realm = {REALM}
        dns_lookup_kdc = false
        dns_lookup_realm = false
        dns_uri_lookup = false
        dns_canonicalize_hostname = false
        qualify_shortname = ""
        rdns = false
        udp_preference_limit = 1
        [realms]
        {REALM} = {{
            kdc = {address}
        }}
    """
    own = f"""
        [realms]
        {REALM} = {{
            kdc_listen = {address}
            kdc_tcp_listen = {address}
            database_name = {site.folder}/principals
            key_stash_file = {site.folder}/stash
        }}
        [dbmodules]
        db_module_dir = {plugins}/kdb
        [logging]
        default = STDERR
    """
    for variable, name, text in (("KRB5_CONFIG", "krb5.conf", config), ("KRB5_KDC_PROFILE", "kdc.conf", own)):
        site.environment[variable] = str(site.file(name, "\n".join(map(str.strip, text.splitlines()))))
    if not (site.folder / "stash").exists():
        commands = [["kdb5_util", "create", "-s", "-P", PASSWORD]]
        for principal in (USER, "impala/127.0.0.1", "hdfs/127.0.0.1", "HTTP/127.0.0.1"):
            keytab = site.folder / ("user.keytab" if principal == USER else "services.keytab")
            commands += [["kadmin.local", "addprinc", "-randkey", principal]]
            commands += [["kadmin.local", "ktadd", "-k", keytab, principal]]
        for program, *arguments in commands:
            command = [root / "usr/sbin" / program, *arguments]
            subprocess.run(command, env=site.environment, check=True, capture_output=True)
    return [root / "usr/sbin/krb5kdc", "-n"]
