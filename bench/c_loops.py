"""The peers of loops.c, built for this processor."""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import numpy as np

FLAGS = ["-O3", "-march=native", "-ffast-math", "-fopenmp", "-fPIC"]

with tempfile.TemporaryDirectory() as folder:
    source = Path(__file__).with_name("loops.c")
    subprocess.run(["gcc", *FLAGS, "-c", source], cwd=folder, check=True)
    # Linked without -ffast-math, which would flush subnormals in the whole process.
    subprocess.run(["gcc", "-shared", "-fopenmp", "loops.o", "-lm"], cwd=folder, check=True)
    library = ctypes.CDLL(f"{folder}/a.out")

ARRAY, SIZE = np.ctypeslib.ndpointer(float, flags="C"), ctypes.c_long
library.sweep.argtypes = [ctypes.c_void_p, ARRAY, SIZE, SIZE, ARRAY, SIZE]


def play(name, losses, eta=0.0):
    """The total loss at one rate, or at each of many."""
    totals = np.array(eta, float)
    library.sweep(library[name], losses, *losses.shape, totals, totals.size)
    return totals
