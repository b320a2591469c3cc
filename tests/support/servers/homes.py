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
KNN = {"2.19": "2.19.1.0", "3.5": "3.5.0.0"}
SECURED = "2.19.4"  # the security plugin is published for no release that conda-forge has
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
        _compile(home, "Main", home / "lib" / "main.jar")

    return _cached(f"elasticsearch-{ELASTICSEARCH_9}", build)


def opensearch_with_knn(version):
    def build(home):
        shutil.copytree(installed(version) / HOME, home)
        _unzip(f"org.opensearch.plugin:opensearch-knn:{KNN[version]}", home / "plugins" / "knn")

    return _cached(f"opensearch-{version}-knn", build)


def opensearch_with_security():
    """conda-forge's modules, around the server of the plugin's own release."""

    def build(home):
        shutil.copytree(installed("2.19") / HOME, home)
        _copy_with_dependencies([f"org.opensearch:opensearch:{SECURED}"], home.parent / "lib")
        for jar in (home.parent / "lib").iterdir():
            for older in (home / "lib").glob(f"{jar.stem.rpartition('-')[0]}-[0-9]*.jar"):
                older.unlink()
            jar.rename(home / "lib" / jar.name)
        shutil.rmtree(home / "modules" / "test-delayed-aggs")  # a release refuses to load it
        for path in home.glob("modules/*/plugin-descriptor.properties"):
            path.write_text(f"{path.read_text()}\nopensearch.version={SECURED}\n")
        plugin = f"org.opensearch.plugin:opensearch-security:{SECURED}.0"
        _unzip(plugin, home / "plugins" / "opensearch-security")

    return _cached(f"opensearch-{SECURED}-security", build)


def _cached(name, build):
    recipe = b"".join(
        path.read_bytes() for path in [Path(__file__), *sorted(SOURCES.rglob("*.java"))]
    )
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
    _compile(home, plugin, module / "stand-ins.jar")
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


def _compile(home, name, jar):
    """The class, and those that it uses."""
    tools, sources = java_home() / "bin", ["-sourcepath", SOURCES, *SOURCES.rglob(f"{name}.java")]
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
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
