"""Builds the engine once, and the kernels once for each instruction set.

OCOFAST_BUILD_ISAS lists the sets to build, and OCOFAST_CFLAGS adds flags after all others.
"""

import os
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

PLATFORM = sysconfig.get_platform()
MACOS = PLATFORM.startswith("macosx")
ARCHITECTURES = (MACOS and os.environ.get("ARCHFLAGS")) or PLATFORM

ISA_FLAGS = {"baseline": []}
if any(name in ARCHITECTURES for name in ("x86_64", "amd64", "universal2")):
    AVX2 = ["-mavx2", "-mfma", "-mprfchw"]
    ISA_FLAGS["avx2"] = [*AVX2, "-DOCOFAST_ISA=AVX2"]
    ISA_FLAGS["avx512"] = [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512vl", "-DOCOFAST_ISA=AVX512"]
if chosen := os.environ.get("OCOFAST_BUILD_ISAS", "").split():
    ISA_FLAGS = {isa: ISA_FLAGS[isa] for isa in chosen}

# No -ffast-math: the kernels rely on NaN, infinity and the order of additions.
KERNEL_FLAGS = ["-O3", "-ffp-contract=fast", "-fno-wrapv", "-fno-math-errno", "-fno-tree-vectorize"]
GCC_KERNEL_FLAGS = [
    "-funroll-loops",
    "--param=max-unroll-times=2",
    "--param=max-completely-peeled-insns=1500",
    "--param=ira-max-loops-num=5000",  # beyond it, loops keep their sums in memory
    "-fira-region=all",
    "-fno-inline-functions-called-once",
    "-fno-tree-loop-distribute-patterns",
    "-Wno-maybe-uninitialized",
]
CLANG_KERNEL_FLAGS = ["-fno-slp-vectorize", "-Wno-unreachable-code"]
GENERATED = Path("build", "generated")


class Build(build_ext):
    """Adds the flags that depend on the compiler, and uses every core."""

    def build_extensions(self) -> None:
        self.parallel = os.cpu_count()
        windows = self.compiler.compiler_type == "msvc"
        if windows:  # MSVC has no vector extensions, but links what clang-cl compiles
            self.compiler.initialize()
            self.compiler.cc = "clang-cl"
        tuning = CLANG_KERNEL_FLAGS if windows or self.uses_clang() else GCC_KERNEL_FLAGS
        for extension in self.extensions:
            flags = [*extension.extra_compile_args, "-g0"]
            flags += tuning if extension.name != engine.name else []
            flags += shlex.split(os.environ.get("OCOFAST_CFLAGS", ""))
            extension.extra_compile_args = (
                [f"/clang:{flag}" for flag in flags] if windows else flags
            )
        super().build_extensions()

    def uses_clang(self) -> bool:
        return b"clang" in subprocess.check_output([*self.compiler.compiler_so, "--version"])


def translated(extension: Extension) -> Extension:
    directives = {
        "boundscheck": False,
        "wraparound": False,
        "cdivision": True,
        "auto_pickle": False,
    }
    return cythonize(
        extension,
        build_dir="build/c",
        include_path=[".", "src"],
        compiler_directives={"language_level": 3, **directives},
    )[0]


def translated_kernels() -> Path:
    source = GENERATED / "kernels.pyx"
    GENERATED.mkdir(parents=True, exist_ok=True)
    shutil.copy("src/kernels/registry.pyx", source)
    # Cython misses the files named in a cimport of several lines, and would not rebuild for them.
    newest = max(path.stat().st_mtime for path in Path("src", "kernels").rglob("*.p[xy][dx]"))
    os.utime(source, (newest, newest))
    return Path(translated(Extension("ocofast._compiled.kernels", [source.as_posix()])).sources[0])


def kernels(isa: str, code: Path) -> Extension:
    # An object takes its name from its source, so each instruction set needs a file of its own.
    source = Path(shutil.copy2(code, GENERATED / f"{isa}.c"))
    # A universal build compiles each module for Arm too, unless it names its own architecture.
    architecture = ["-arch", "x86_64"] if MACOS and isa != "baseline" else []
    return Extension(
        f"ocofast._compiled.{isa}",
        [source.as_posix()],
        include_dirs=["src", "src/kernels"],
        depends=["src/processor.h", "src/kernels/entry.h", "src/kernels/simd/vector.h"],
        define_macros=[
            ("CYTHON_INLINE", "inline __attribute__((always_inline))"),
            ("OCOFAST_ENTRY", f"PyInit_{isa}"),
        ],
        extra_compile_args=KERNEL_FLAGS + ISA_FLAGS[isa] + architecture,
        extra_link_args=architecture,
    )


engine = Extension(
    "ocofast._compiled.engine",
    ["src/engine/engine.pyx"],
    include_dirs=["src", np.get_include()],
    depends=["src/processor.h"],
    define_macros=[
        ("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION"),
        ("NPY_TARGET_VERSION", "NPY_1_25_API_VERSION"),  # which NumPy 1.26 has too
    ],
    extra_compile_args=["-O3"],
)

code = translated_kernels()
setup(
    ext_modules=[*(kernels(isa, code) for isa in ISA_FLAGS), translated(engine)],
    cmdclass={"build_ext": Build},
)
