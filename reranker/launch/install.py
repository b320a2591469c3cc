"""Installs OpenSearch and its Java from conda-forge into the cache.

`python -m reranker.launch.install VERSION` does the work and prints the prefix.
"""

import asyncio
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from filelock import FileLock
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

from reranker.errors import EngineError
from reranker.launch.folders import cache_folder
from reranker.launch.runner import PACKAGES

HOME = "libexec/opensearch"
JAVA_HOME = "lib/jvm"
_COMPLETE = "complete"  # written last, so an interrupted install is done again


def installed(version: str) -> Path:
    """The prefix that holds this version, installed first if need be."""
    prefix = _prefix(version)
    if not (prefix / _COMPLETE).exists():
        # A process of its own, because the caller may be inside an event loop, and because the
        # files must be readable by the engine's user whatever the caller's umask is.
        command = [sys.executable, "-P", "-m", "reranker.launch.install", version]
        result = subprocess.run(command, stdout=subprocess.PIPE, text=True, umask=0o022)
        if result.returncode:
            raise EngineError(
                f"Could not install OpenSearch {version} from conda-forge into {prefix.parent} "
                f"({' '.join(result.stdout.split())}). Check the network and the disk, "
                "or use a cluster of your own."
            )
    return prefix


def _prefix(version: str) -> Path:
    return cache_folder() / f"opensearch-{version}"


async def _download(version: str, prefix: Path, downloads: Path) -> None:
    import rattler
    from rattler.install import InstallerReporter

    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    console.print(f"Installing OpenSearch {version} and its Java into {prefix}, once.")
    records = await rattler.solve(
        ["conda-forge"],
        PACKAGES[version],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    sizes = {record.name.normalized: record.size or 0 for record in records}
    names = list(sizes)
    received = dict.fromkeys(names, 0)
    bar = Progress(BarColumn(), DownloadColumn(), TimeRemainingColumn(), console=console)
    task = bar.add_task("", total=sum(sizes.values()))

    class Reporter(InstallerReporter):
        def on_populate_cache_start(self, operation: int, package_name: str) -> int:
            return names.index(package_name)

        def on_download_start(self, cache_entry: int) -> int:
            return cache_entry

        def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
            received[names[download_idx]] = progress
            bar.update(task, completed=sum(received.values()))

        def on_populate_cache_complete(self, cache_entry: int) -> None:
            self.on_download_progress(cache_entry, sizes[names[cache_entry]], None)

    with bar:
        reporter = Reporter()  # type: ignore[abstract]  # the other events do nothing by default
        await rattler.install(records, prefix, cache_dir=downloads / "packages", reporter=reporter)


def install(version: str) -> Path:
    """Install in this process. A second process waits, then finds the work done."""
    prefix = _prefix(version)
    downloads = prefix.with_name(f"{prefix.name}.downloads")  # lets a second try resume
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        if not (prefix / _COMPLETE).exists():
            shutil.rmtree(prefix, ignore_errors=True)
            asyncio.run(_download(version, prefix, downloads))
            (prefix / HOME / "plugins").mkdir(parents=True, exist_ok=True)  # the package lacks it
            (prefix / _COMPLETE).touch()
            shutil.rmtree(downloads)
    return prefix


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        print(install(sys.argv[1]))
    except Exception as error:  # rattler's errors share no base class
        print(error)
        sys.exit(1)
