"""Apache Kafka's jars: fetched from Maven Central once, cached, and run by the local Java."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# Later ones can lose a transaction's outcome when they are killed: see tools/lost_marker.py.
KAFKA_VERSION = os.environ.get("KAFKA_VERSION") or "4.2.2"
OLDEST_JAVA = 17

_COPY_GOAL = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
_POM = f"""\
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>streamrec</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
      <version>{KAFKA_VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""


class BrokerError(Exception):
    """Kafka could not be fetched, set up or started."""


def missing_tools() -> str | None:
    """One line on what this machine lacks to run Kafka, or None if it has everything."""
    version = _java_version()
    if version is None:
        return f"Apache Kafka needs Java {OLDEST_JAVA} or later, and no working java was found"
    if version < OLDEST_JAVA:
        return f"Apache Kafka needs Java {OLDEST_JAVA} or later, and this is Java {version}"
    if not _cached_jars().is_dir() and shutil.which("mvn") is None:
        return "Apache Kafka is fetched with Maven, and no mvn was found on the PATH"
    return None


def java_tool(name: str) -> str:
    """A program of the JDK, from JAVA_HOME where that is set, as Maven and Kafka choose it."""
    home = os.environ.get("JAVA_HOME")
    return str(Path(home, "bin", name)) if home else name


def classpath() -> str:
    """The class path of a broker. The first call on a machine downloads it."""
    jars = _cached_jars()
    if not jars.is_dir():
        _fetch(jars)
    return str(jars / "*")


def run(purpose: str, *command: str | Path) -> None:
    """Run a program to its end, showing its output only if it fails."""
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    except OSError as error:
        raise BrokerError(f"Could not {purpose}: {error}") from error
    if done.returncode:
        raise BrokerError(f"Could not {purpose}:\n{(done.stdout + done.stderr)[-3000:]}")


def _cached_jars() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache.absolute() / "streamrec-dev" / f"kafka-{KAFKA_VERSION}"


def _fetch(jars: Path) -> None:
    print(f"Fetching Apache Kafka {KAFKA_VERSION} into {jars} (once)", file=sys.stderr)
    jars.parent.mkdir(parents=True, exist_ok=True)
    # The folder gets its name only when it is whole, so an interrupted download is never used.
    with tempfile.TemporaryDirectory(dir=jars.parent, prefix="partial-") as scratch:
        pom, fetched = Path(scratch, "pom.xml"), Path(scratch, "jars")
        pom.write_text(_POM)
        maven = ["mvn", "--batch-mode", "--quiet", "--strict-checksums", f"--file={pom}"]
        run("fetch Apache Kafka", *maven, _COPY_GOAL, f"-DoutputDirectory={fetched}")
        try:
            fetched.rename(jars)
        except OSError:
            if not jars.is_dir():  # Otherwise another process finished first.
                raise


def _java_version() -> int | None:
    try:
        done = subprocess.run([java_tool("java"), "-version"], capture_output=True, text=True)
    except OSError:
        return None
    # Java 8 calls itself 1.8, and macOS has a stub named java that prints no version.
    found = re.search(r'version "(?:1\.)?(\d+)', done.stderr)
    return int(found[1]) if found else None
