"""Puts each engine's home together in the cache, once."""

import hashlib
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path

from filelock import FileLock

from reranker.launch.folders import cache_folder
from reranker.launch.install import HOME, JAVA_HOME, installed

ELASTICSEARCH_8 = "8.19.21"
ELASTICSEARCH_9 = "9.5.3"
SOURCES = Path(__file__).with_name("java")
# The security plugin is published for no release that conda-forge has; 2.19.4 is the nearest.
PLUGINS = {
    "2.19": {"opensearch-knn": "2.19.1.0", "opensearch-security": "2.19.4.0"},
    "3.5": {"opensearch-knn": "3.5.0.0"},
}
_DEPENDENCY_PLUGIN = "org.apache.maven.plugins:maven-dependency-plugin:2.8"


def java_home(opensearch_version="3.5"):
    return installed(opensearch_version) / JAVA_HOME


def elasticsearch_8():
    """Elastic's bare distribution, which has security and no other feature module."""

    def build(home):
        name = f"org.elasticsearch.distribution.integ-test-zip:elasticsearch:{ELASTICSEARCH_8}"
        _unzip(name, home.parent)
        (home.parent / f"elasticsearch-{ELASTICSEARCH_8}").rename(home)
        for script in (home / "bin").iterdir():
            script.chmod(0o755)
        _add_stand_ins(home, ELASTICSEARCH_8)

    return _cached(f"elasticsearch-{ELASTICSEARCH_8}", build)


def elasticsearch_9():
    """No distribution is published, so this is the server's jars and its HTTP module."""

    def build(home):
        names = ["org.elasticsearch:elasticsearch", "org.elasticsearch.plugin:transport-netty4"]
        _copy_with_dependencies([f"{name}:{ELASTICSEARCH_9}" for name in names], home / "lib")
        module = home / "modules" / "transport-netty4"
        module.mkdir(parents=True)
        for jar in list((home / "lib").glob("*netty*")):
            jar.rename(module / jar.name)
        _describe(module, "org.elasticsearch.transport.netty4.Netty4Plugin", ELASTICSEARCH_9)
        _add_stand_ins(home, ELASTICSEARCH_9)
        _compile(home, ["Main"], home / "lib" / "main.jar")

    return _cached(f"elasticsearch-{ELASTICSEARCH_9}", build)


def opensearch(version, *plugins):
    def build(home):
        shutil.copytree(installed(version) / HOME, home)
        (server,) = (home / "lib").glob("opensearch-[0-9]*.jar")
        for plugin in plugins:
            release, folder = PLUGINS[version][plugin], home / "plugins" / plugin
            _unzip(f"org.opensearch.plugin:{plugin}:{release}", folder)
            with (folder / "plugin-descriptor.properties").open("a") as descriptor:
                descriptor.write(f"\nopensearch.version={server.stem.split('-')[1]}\n")

    return _cached("-".join(["opensearch", version, *plugins]), build)


def _cached(name, build):
    recipe = b"".join(path.read_bytes() for path in [Path(__file__), *sorted(SOURCES.iterdir())])
    home = cache_folder() / "tests" / f"{name}-{hashlib.sha256(recipe).hexdigest()[:8]}"
    home.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{home}.lock"):
        if not home.exists():
            with tempfile.TemporaryDirectory(dir=home.parent) as aside:
                build(Path(aside, "home"))
                Path(aside, "home").rename(home)
    return home


def _add_stand_ins(home, version):
    module, plugin = home / "modules" / "stand-ins", f"StandIns{version[0]}"
    module.mkdir()
    _compile(home, [plugin, "StandIns", "Root", "TokenCount"], module / "stand-ins.jar")
    _describe(module, f"standins.{plugin}", version)


def _describe(module, classname, version):
    properties = {
        "name": module.name,
        "description": module.name,
        "classname": classname,
        "version": version,
        "elasticsearch.version": version,
        "java.version": 21,
    }
    lines = (f"{key}={value}\n" for key, value in properties.items())
    (module / "plugin-descriptor.properties").write_text("".join(lines))


def _compile(home, classes, jar):
    tools, sources = java_home() / "bin", [SOURCES / f"{name}.java" for name in classes]
    with tempfile.TemporaryDirectory() as built:
        options = ["--release", "21", "-proc:none", "-cp", home / "lib" / "*", "-d", built]
        subprocess.run([tools / "javac", *options, *sources], check=True)
        subprocess.run([tools / "jar", "cf", jar, "-C", built, "."], check=True)


def _unzip(artifact, folder):
    with tempfile.TemporaryDirectory() as work:
        _maven("copy", work, f"-Dartifact={artifact}:zip", f"-DoutputDirectory={work}")
        (archive,) = Path(work).glob("*.zip")
        with zipfile.ZipFile(archive) as files:
            files.extractall(folder)


def _copy_with_dependencies(artifacts, folder):
    coordinates = "<groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>".format
    needs = "".join(f"<dependency>{coordinates(*a.split(':'))}</dependency>" for a in artifacts)
    with tempfile.TemporaryDirectory() as work:
        Path(work, "pom.xml").write_text(
            f"<project><modelVersion>4.0.0</modelVersion>{coordinates('test', 'test', 0)}"
            f"<dependencies>{needs}</dependencies></project>"
        )
        _maven("copy-dependencies", work, f"-DoutputDirectory={folder}")


def _maven(goal, folder, *options):
    command = ["mvn", "--batch-mode", "--quiet", f"{_DEPENDENCY_PLUGIN}:{goal}", *options]
    subprocess.run(command, cwd=folder, check=True)
