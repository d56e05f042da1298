"""The package works once installed, outside the checkout and without the extras."""

import json
import re
import subprocess
import sys
import sysconfig
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]


def core_distributions():
    """What a plain install brings: knowsight's requirements, and theirs."""
    found, waiting = {}, [Requirement("knowsight")]
    while waiting:
        wanted = waiting.pop()
        distribution = metadata.distribution(wanted.name)
        key = (re.sub(r"[-_.]+", "-", wanted.name).lower(), *sorted(wanted.extras))
        if key not in found:
            found[key] = distribution
            for requirement in map(Requirement, distribution.requires or ()):
                marker = requirement.marker
                if not marker or any(marker.evaluate({"extra": extra}) for extra in ("", *wanted.extras)):
                    waiting.append(requirement)
    return [distribution for key, distribution in found.items() if key[0] != "knowsight"]


@pytest.mark.skipif(sys.platform == "win32", reason="uses symbolic links")
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_plain_install_answers(source, tmp_path, example_photos):
    """The environment is fresh; its dependencies are links to the ones here, which saves gigabytes of PyTorch."""
    pip, environment = [sys.executable, "-m", "pip", "--quiet"], tmp_path / "environment"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": environment}))
    for distribution in core_distributions():
        for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (packages / top).exists():
                (packages / top).symlink_to(distribution.locate_file(top))
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT], check=True)
        [target] = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        target = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("not a git checkout")
    subprocess.run([*pip, "--python", environment, "install", "--no-deps", target], check=True)

    def knowsight(*arguments):
        return subprocess.run([environment / "bin/knowsight", *arguments], capture_output=True, text=True, cwd=tmp_path)

    table = ["--facts", example_photos / "catalogue.csv", "--html", "page.html"]
    asked = knowsight("ask", example_photos / "cat.jpg", "What is a baby of this animal called?", "--json", *table)
    assert asked.returncode == 0, asked.stderr
    assert json.loads(asked.stdout)["answer"] == "kitten"
    assert "kitten" in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "'serve' extra" in knowsight("serve").stderr
