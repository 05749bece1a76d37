"""The release archive, and `weir demo` from it."""

import re
import subprocess
import tarfile
from pathlib import Path

from harness.checkout import ROOT

PACKAGE = ROOT / "deploy" / "package"


def test_the_archive_runs_the_demo_outside_the_checkout(binary, tmp_path):
    made = subprocess.run([PACKAGE, "--output", tmp_path, binary], check=True, capture_output=True, text=True)
    archive = Path(made.stdout.strip())
    subprocess.run(["sha256sum", "--check", f"{archive}.sha256"], check=True, cwd=tmp_path)
    with tarfile.open(archive) as files:
        files.extractall(tmp_path, filter="data")
    folder = tmp_path / archive.name.removesuffix(".tar.gz")
    assert (folder / "deploy" / "helm" / "weir" / "Chart.yaml").exists()

    demo = subprocess.run([folder / "weir", "demo"], check=True, capture_output=True, text=True, cwd=tmp_path)
    [(unpruned, total), (pruned, _), (unindexed, orders), (indexed, _)] = re.findall(
        r"(\d+) of (\d+) files read", demo.stdout
    )
    assert (unindexed, indexed) == (orders, "1")
    assert 0 < 5 * int(pruned) < int(unpruned) == int(total)
    assert re.search(r"shuffle on +8 files", demo.stdout)
