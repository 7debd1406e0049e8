"""Set nervure up in .venv, then run a command: `python run.py demo`, `python run.py test`, `python run.py lint`."""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

HOME = Path(__file__).resolve().parent
ENVIRONMENT = HOME / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
# One set for all three, so that it is installed once.
EXTRAS = dict.fromkeys(["test", "lint", "docs"], "[test,viewer,lint,docs]")
CHECKS = [["ruff", "check", "."], ["ruff", "format", "--check", "."], ["mypy"], ["lint-imports"]]


def install(extras: str) -> None:
    """Install once for each set of extras and each state of pyproject.toml."""
    state = hashlib.sha256((HOME / "pyproject.toml").read_bytes() + extras.encode()).hexdigest()
    stamp = ENVIRONMENT / f"installed-{state[:16]}"
    if stamp.exists():
        return
    print(f"Installing nervure{extras} in {ENVIRONMENT}", file=sys.stderr)
    if not (PROGRAMS / "pip").exists():
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    pins = ["--constraint", "constraints.txt"] if extras else []
    if subprocess.call([PROGRAMS / "python", "-m", "pip", "install", "--quiet", *pins, "-e", f".{extras}"], cwd=HOME):
        sys.exit("The installation failed; see pip's message above.")
    stamp.touch()


def main(command: str = "--help", *arguments: str) -> int:
    if sys.version_info < (3, 14):  # noqa: UP036 - this script runs before anything checks the version
        sys.exit("nervure needs Python 3.14 or later.")
    install(EXTRAS.get(command, ""))
    if command == "test":
        return subprocess.call([PROGRAMS / "python", "-m", "pytest", "-n", "auto", *arguments], cwd=HOME)
    if command == "lint":
        return max(subprocess.call([PROGRAMS / program, *rest], cwd=HOME) for program, *rest in CHECKS)
    if command == "docs":
        return subprocess.call([PROGRAMS / "mkdocs", "build", "--strict", *arguments], cwd=HOME)
    return subprocess.call([PROGRAMS / "nervure", command, *arguments])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
