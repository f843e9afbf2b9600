"""Run suffice from a clone, with nothing but Python 3.14 or later. It installs into .venv beside this file.

python run.py demo         any suffice command, with its options
python run.py test         the tests, with any pytest options
python run.py lint         ruff, mypy and the order of imports
"""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

OLDEST = (3, 14)
ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
CHECKS = (["ruff", "check", "."], ["ruff", "format", "--check", "."], ["mypy"])
IMPORTS = [PYTHON.with_name("lint-imports"), "--no-cache", "--no-logo"]


def install(extra: str) -> None:
    """Install the package with an extra, unless that was done here since pyproject.toml last changed."""
    state = hashlib.sha256(os.fsencode(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamp = VENV / f"installed-{extra}"
    if PYTHON.exists() and stamp.exists() and stamp.read_text() == state:
        return
    if PYTHON.exists() and subprocess.call([PYTHON, "-c", f"import sys; sys.exit(sys.version_info < {OLDEST})"]):
        sys.exit(f"{VENV} was made with an older Python. Delete that folder, and run this again.")
    print(f"Installing into {VENV}. This takes a minute or two, once.", file=sys.stderr)
    if not any(VENV.glob("*/pip*")) or not PYTHON.exists():
        # Debian's Python cannot put pip in a new environment without a further package. The outer pip then serves.
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", VENV], check=True)
        subprocess.run([PYTHON, "-m", "ensurepip", "--default-pip"], capture_output=True, check=False)
    pip = [PYTHON, "-m", "pip"] if any(VENV.glob("*/pip*")) else [sys.executable, "-m", "pip", "--python", PYTHON]
    quietly = ["--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "install", *quietly, "--editable", f".[{extra}]"], cwd=ROOT, stdout=sys.stderr, check=True)
    stamp.write_text(state)


def main(arguments: list[str]) -> int:
    command = arguments[0] if arguments else ""
    install(command if command in ("test", "lint") else "all")
    if command == "lint":
        return max(
            subprocess.call(check, cwd=ROOT) != 0 for check in [*([PYTHON, "-m", *own] for own in CHECKS), IMPORTS]
        )
    if command == "test":
        return subprocess.call([PYTHON, "-m", "pytest", *arguments[1:]], cwd=ROOT)
    return subprocess.call([PYTHON, "-m", "suffice", *arguments])


if __name__ == "__main__":
    if sys.version_info < OLDEST:  # this runs before pip can check
        sys.exit("suffice needs Python 3.14 or later. Run this with a newer Python.")
    try:
        sys.exit(main(sys.argv[1:]))
    except subprocess.CalledProcessError:
        sys.exit("The installation failed, for the reason above. Mend that, and run this again.")
    except KeyboardInterrupt:
        sys.exit(130)
