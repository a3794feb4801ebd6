"""Run every benchmark suite, or those named: python bench core games"""

import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
suites = sys.argv[1:] or sorted(
    path.stem
    for path in HERE.glob("*.py")
    if "__main__" in path.read_text() and path.stem[0] != "_"
)
failed = False
for suite in suites:
    print(f"\n{suite}", flush=True)
    # Each has a process of its own, so that one's thread pools do not disturb the next.
    failed |= subprocess.run([sys.executable, HERE / f"{suite}.py"], check=False).returncode != 0
sys.exit(failed)
