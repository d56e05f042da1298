"""The package works once installed, outside the checkout and without the extras."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def environment():
    """A fresh one. It is removed at once, as PyTorch takes gigabytes."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        yield Path(folder)


@pytest.mark.skipif(sys.platform == "win32", reason="uses the POSIX layout of an environment")
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_plain_install_answers(source, environment, tmp_path, example_photos):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT], check=True)
        [target] = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        target = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("not a git checkout")
    subprocess.run([*pip, "--python", environment, "install", "--no-compile", target], check=True)

    def knowsight(*arguments):
        return subprocess.run([environment / "bin/knowsight", *arguments], capture_output=True, text=True, cwd=tmp_path)

    table = ["--facts", example_photos / "catalogue.csv", "--html", "page.html"]
    asked = knowsight("ask", example_photos / "cat.jpg", "What is a baby of this animal called?", "--json", *table)
    assert asked.returncode == 0, asked.stderr
    assert json.loads(asked.stdout)["answer"] == "kitten"
    assert "kitten" in (tmp_path / "page.html").read_text(encoding="utf-8")
    trained = knowsight("train", "labels", "--dataset", "own", "--data", ".", "--out", "model")
    assert "'train' extra" in trained.stderr
    assert "'serve' extra" in knowsight("serve").stderr
