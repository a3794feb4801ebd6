"""Builds the engine once, and the kernels once for each instruction set."""

import os
import sysconfig
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup

ISA_FLAGS = {"baseline": []}
if sysconfig.get_platform().endswith(("x86_64", "amd64")):
    ISA_FLAGS["avx2"] = ["-mavx2", "-mfma"]
    ISA_FLAGS["avx512"] = [*ISA_FLAGS["avx2"], "-mavx512f", "-mavx512dq", "-mavx512vl"]

# No -ffast-math: the kernels rely on NaN, infinity and the order of additions.
KERNEL_FLAGS = [
    "-O3",
    "-g0",
    "-ffp-contract=fast",
    "-fno-wrapv",
    "-funroll-loops",
    "--param=max-unroll-times=2",
    "-fno-tree-loop-distribute-patterns",
    "-fno-math-errno",
    "--param=max-completely-peeled-insns=1500",
    "-fno-tree-vectorize",
    "-Wno-maybe-uninitialized",
]
GENERATED = Path("build", "generated")


def kernels(isa: str) -> Extension:
    # A module takes its name from its file, so each instruction set needs a file of its own.
    source = GENERATED / f"{isa}.pyx"
    if not source.exists():
        GENERATED.mkdir(parents=True, exist_ok=True)
        source.write_text('include "kernels.pxi"\n')
    return Extension(
        f"ocofast._compiled.{isa}",
        [source.as_posix()],
        include_dirs=["src/kernels"],
        depends=["src/kernels/vector.h"],
        define_macros=[("CYTHON_INLINE", "inline __attribute__((always_inline))")],
        extra_compile_args=KERNEL_FLAGS + ISA_FLAGS[isa],
    )


engine = Extension(
    "ocofast._compiled.engine",
    ["src/engine/engine.pyx"],
    include_dirs=[np.get_include()],
    define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
    extra_compile_args=["-O3", "-g0"],
)

setup(
    ext_modules=cythonize(
        [*map(kernels, ISA_FLAGS), engine],
        build_dir="build/c",
        include_path=["src", "src/kernels"],
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
        },
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
