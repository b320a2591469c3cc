import subprocess
import sys

import pytest

from reranker.errors import EngineError
from reranker.launch.install import installed

# A small real package stands in for 330 MB of them.
INSTALL = """
from reranker.launch.install import PACKAGES, install
PACKAGES["3.5"] = ["tzdata"]
install("3.5")
"""


def test_two_processes_install_once_over_an_interrupted_try(tmp_path, monkeypatch):
    monkeypatch.setenv("RERANKER_CACHE_DIR", str(tmp_path))
    leftover = tmp_path / "opensearch-3.5" / "half-written"
    leftover.mkdir(parents=True)
    command = [sys.executable, "-c", INSTALL]
    both = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    said = "".join(process.communicate()[1] for process in both)
    assert [process.returncode for process in both] == [0, 0], said
    assert said.count("Installing") == 1 and "kB" in said
    assert (installed("3.5") / "share/zoneinfo/UTC").is_file()
    assert not leftover.exists()


def test_a_failed_install_is_one_line(tmp_path, monkeypatch, capfd):
    (tmp_path / "file").touch()
    monkeypatch.setenv("RERANKER_CACHE_DIR", str(tmp_path / "file"))
    with pytest.raises(EngineError, match=r"Could not install OpenSearch 3\.5 .*File exists"):
        installed("3.5")
    assert "Traceback" not in capfd.readouterr().err
