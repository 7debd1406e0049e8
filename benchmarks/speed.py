"""Every speed table of the manual, with the peers in the same run: `python benchmarks/speed.py`.

Needs the benchmark and viewer extras, R with spatstat, Xvfb, and a machine that does nothing else.
"""

import subprocess
import sys
import time
from pathlib import Path

# Each part, with the page and section under docs/validation that hold its tables.
PARTS = {
    "commands.py": "speed.md, Commands",
    "functions.py": "speed.md, Functions",
    "tracing.py speed": "tracing.md, Speed",
    "reading.py speed": "reading.md, Speed",
    "spines.py speed": "spines.md, Speed",
    "spine_shapes.py speed": "spine-shapes.md, Speed",
    "tracking.py speed": "tracking.md, Speed",
    "skin.py speed": "skin.md, Speed",
    "spatial.py speed memory": "statistics.md, Speed",
    "models_speed.py": "models.md, Speed of fits and checks",
    "reconstruction.py speed": "models.md, Reconstruction",
    "study.py speed": "studies.md, Speed",
    "review.py speed": "review.md, How soon an edit shows",
}

if __name__ == "__main__":
    failed = []
    for part, place in PARTS.items():
        print(f"## {place} (`{part}`)\n", flush=True)
        screen = ["xvfb-run", "-a", "-s", "-screen 0 1400x900x24"] if part.startswith("review") else []
        start = time.perf_counter()
        if subprocess.call([*screen, sys.executable, *part.split()], cwd=Path(__file__).parent):
            failed.append(part)
        print(f"{part}: {time.perf_counter() - start:.0f} s", file=sys.stderr)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")
