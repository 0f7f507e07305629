"""Builds Apicurio, a real schema registry, with Maven: once, into .cache/."""

import hashlib
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path

from tests.broker import COPY_JARS

POM = Path(__file__).with_name("pom.xml")
BUILT = POM.parents[2] / ".cache" / f"registry-{hashlib.sha256(POM.read_bytes()).hexdigest()[:8]}"
JAR = BUILT / "registry-runner.jar"
APP = "apicurio-registry-app"
# Quarkus looks for endpoints only in the jars that it is told to index.
INDEXED = f"""
quarkus.index-dependency.app.group-id=io.apicurio
quarkus.index-dependency.app.artifact-id={APP}
"""


def built_jar():
    if JAR.exists():
        return JAR
    BUILT.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=BUILT.parent) as name:
        folder = Path(name)
        shutil.copy(POM, folder)
        _maven(folder, COPY_JARS, f"-DincludeArtifactIds={APP}", "-DoutputDirectory=.")
        properties = zipfile.Path(next(folder.glob("*.jar")), "application.properties").read_text()
        (resources := folder / "src/main/resources").mkdir(parents=True)
        (resources / "application.properties").write_text(properties + INDEXED)
        _maven(folder, "package")
        (folder / "target").rename(BUILT)
    return JAR


def _maven(folder, *arguments):
    command = ["mvn", "-q", "-B", "-s", POM.with_name("settings.xml"), *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
