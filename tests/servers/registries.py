"""Programs from the Go module proxy, Maven Central, conda-forge, npm, PyPI and Debian, each installed once."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

IS_ROOT = os.geteuid() == 0
CACHE = Path("/var/cache" if IS_ROOT else os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "beam_rda")
"""Root's home would be closed to a server that runs as another user."""


def _installed(what, tool, arguments):
    """`arguments` gives the tool's arguments for a folder."""
    folder = CACHE / "".join(char if char.isalnum() or char == "." else "-" for char in what)
    done = folder.with_name(f"{folder.name}.done")
    if not done.exists():
        if not shutil.which(tool):
            raise SystemExit(f"Installing {what} needs {tool}, which is not on the PATH.")
        print(f"Installing {what}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        CACHE.mkdir(parents=True, exist_ok=True)
        subprocess.run([tool, *map(str, arguments(folder))], check=True, env=os.environ | {"GOBIN": str(folder)})
        done.touch()
    return folder


def go(package):
    return next(_installed(package, "go", lambda _: ["install", package]).iterdir())


def conda(package):
    return _installed(
        package, "micromamba", lambda folder: ["create", "-qy", "-p", folder, "-c", "conda-forge", package]
    )


def maven(*artifacts):
    """A class path of these and all that they need."""

    def arguments(folder):
        folder.mkdir()
        form = "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
        (folder / "pom.xml").write_text(
            "<project><modelVersion>4.0.0</modelVersion><groupId>test</groupId><artifactId>server</artifactId>"
            f"<version>1</version><dependencies>{''.join(form.format(*each.split(':')) for each in artifacts)}"
            "</dependencies></project>"
        )
        return [
            "-q",
            "-B",
            "-f",
            folder / "pom.xml",
            "dependency:copy-dependencies",
            "-DoutputDirectory=lib",
            "-DincludeScope=runtime",
        ]

    return f"{_installed(artifacts[0], 'mvn', arguments)}/lib/*"


def npm(*packages):
    return _installed(
        packages[0], "npm", lambda folder: ["install", "--silent", "--ignore-scripts", "--prefix", folder, *packages]
    )


def pypi(package):
    """The package alone, out of reach of the project's environment."""
    install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-deps", "--no-compile"]
    return _installed(package, sys.executable, lambda folder: [*install, "--target", folder, package])


def debian(*packages):
    """The root of these and of what the system lacks for them. They are only unpacked, so that no service starts."""
    script = """
        mkdir -p "$0/debs/partial" && cd "$0"
        [ "$(id -u)" != 0 ] || apt-get update -qq
        apt-get install -qqy --download-only --reinstall --no-install-recommends -o APT::Sandbox::User="$(id -un)" \\
            -o Debug::NoLocking=1 -o Dir::Cache::archives="$0/debs" "$@" >/dev/null
        for each in debs/*.deb; do dpkg-deb --extract "$each" .; done
    """
    if not shutil.which("apt-get"):
        raise SystemExit(f"Installing {packages[0]} needs Debian's apt-get.")
    return _installed(packages[0], "sh", lambda folder: ["-ec", script, folder, *packages])
