"""Compile each kernel once per CPU variant; imgkit/_core/__init__.py picks one at import."""

import copy
import os
import platform
import sys
import tempfile
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

CORE = Path("imgkit/_core")
BASELINE_ONLY = {"cpu", "rawio", "team"}
VARIANTS = {
    "baseline": [],
    "avx2": ["-march=x86-64-v3"],
    "avx512": ["-march=x86-64-v4", "-mprefer-vector-width=512"],
}
# A user's CFLAGS replace Python's, so nothing that speed depends on is left to them.
FLAGS = ["-O3", "-fno-math-errno", "-fno-trapping-math", "-fno-wrapv", "-Wno-unused-function", "-Wno-uninitialized"]
if "-g" not in os.environ.get("CFLAGS", "").split():
    FLAGS.append("-g0")
GCC_FLAGS = [
    "--param=vect-max-version-for-alias-checks=64",
    "--param=max-completely-peeled-insns=1000",  # loops over a few bands must unroll for the outer one to vectorize
    "-fno-tree-loop-distribute-patterns",  # or short copies become `rep movs`, at a third of the speed
    "-Wno-maybe-uninitialized",
]
OPENMP_FLAGS = [(["-fopenmp"], ["-fopenmp"]), (["-Xpreprocessor", "-fopenmp"], ["-lomp"])]
# Kernels specialize by passing constants to inline functions, which only works if those are inlined.
MACROS = [("CYTHON_INLINE", "inline __attribute__((always_inline))")]
DIRECTIVES = {"language_level": 3, "boundscheck": False, "cdivision": True, "auto_pickle": False}


class BuildVariants(build_ext):
    def finalize_options(self):
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()

    def accepts(self, compile_flags, link_flags=(), program="int main(void) { return 0; }"):
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text(program)
            try:
                objects = self.compiler.compile([str(source)], folder, extra_postargs=compile_flags)
                self.compiler.link_shared_object(objects, "probe.so", folder, extra_postargs=list(link_flags))
            except (CompileError, LinkError):
                return False
        return True

    def openmp_flags(self):
        program = "#include <omp.h>\nint main(void) { return omp_get_max_threads(); }"
        if not os.environ.get("IMGKIT_NO_OPENMP"):
            for flags in OPENMP_FLAGS:
                if self.accepts(*flags, program):
                    return flags
        print("warning: building imgkit without OpenMP; it will use one thread", file=sys.stderr)
        return [], []

    def build_extensions(self):
        openmp, link = self.openmp_flags()
        tuning = GCC_FLAGS if self.accepts(["-Werror", *GCC_FLAGS]) else []
        usable = [name for name, flags in VARIANTS.items() if not flags or self.accepts(flags)]
        self.extensions = [each for each in self.extensions if variant_of(each) in usable]
        for extension in self.extensions:
            extension.extra_compile_args = [*FLAGS, *tuning, *openmp, *VARIANTS[variant_of(extension)]]
            extension.extra_link_args = link
        super().build_extensions()

    def build_extension(self, extension):
        # The variants share their C files, so each needs its own folder for objects.
        builder = copy.copy(self)
        builder.build_temp = os.path.join(self.build_temp, variant_of(extension))
        build_ext.build_extension(builder, extension)

    def copy_extensions_to_source(self):
        for extension in self.extensions:
            (CORE / variant_of(extension)).mkdir(exist_ok=True)
        super().copy_extensions_to_source()


def variant_of(extension):
    return extension.name.split(".")[2]


def extensions():
    sources = [Extension(f"imgkit._core.{path.stem}", [str(path)]) for path in sorted(CORE.glob("*.pyx"))]
    on_x86 = platform.machine() == "x86_64"
    for module in cythonize(sources, build_dir="build/cython", compiler_directives=DIRECTIVES):
        name = module.name.rpartition(".")[2]
        for variant in VARIANTS if on_x86 and name not in BASELINE_ONLY else ["baseline"]:
            yield Extension(f"imgkit._core.{variant}.{name}", module.sources, define_macros=MACROS)


setup(ext_modules=list(extensions()), cmdclass={"build_ext": BuildVariants})
