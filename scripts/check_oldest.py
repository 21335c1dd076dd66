"""Runs the tests in a new environment that has the oldest version of each dependency.

The versions are the floors in pyproject.toml. Other arguments go to pytest, as in

    python scripts/check_oldest.py --without gpu tests/data
"""

import argparse
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
EXTRAS = ("dask", "gpu", "images", "onnx")


def floors(extras: list[str]) -> list[str]:
    """The requirements of the package and of these extras, with each floor made exact."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    optional = (line for name in extras for line in project["optional-dependencies"][name])
    wanted = [*project["dependencies"], *optional]
    return [line.replace(">=", "==", 1) for line in wanted if not line.startswith("axonal[")]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument(
        "--without",
        action="append",
        choices=EXTRAS,
        default=[],
        help="leave out an extra; gpu downloads several gigabytes",
    )
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the environment")
    options, for_pytest = parser.parse_known_args()
    extras = [name for name in (*EXTRAS, "test") if name not in options.without]
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.keep or Path(temporary)).resolve()
        python = folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
        if not python.exists():
            venv.create(folder, with_pip=True)
        install = [python, "-m", "pip", "install", "--quiet", "--no-compile", "--editable", ROOT]
        subprocess.run([*install, *floors(extras)], check=True)
        return subprocess.run([python, "-m", "pytest", *for_pytest], cwd=ROOT).returncode


if __name__ == "__main__":
    sys.exit(main())
