"""Builds libpackfs from the checkout around this folder, and puts it into the package."""

import os
import shlex
import subprocess
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from wheel.bdist_wheel import bdist_wheel

CHECKOUT = Path(__file__).resolve().parents[2]


class BuildLibrary(build_ext):  # type: ignore[misc]
    def get_ext_filename(self, fullname: str) -> str:
        return os.path.join(*fullname.split(".")) + ".so"

    def build_extension(self, extension: Extension) -> None:
        options = shlex.split(os.environ.get("CMAKE_ARGS", ""))
        if subprocess.call([CHECKOUT / "tools/build", "build", "library", *options]) != 0:
            raise SystemExit(
                "cannot build libpackfs; 'tools/install-packages build' gets its needs"
            )
        target = Path(self.get_ext_fullpath(extension.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        subprocess.check_call(["strip", "-o", target, CHECKOUT / "build/libpackfs.so"])


class Wheel(bdist_wheel):  # type: ignore[misc]
    def get_tag(self) -> tuple[str, str, str]:
        """The library is loaded by ctypes, so any Python will do."""
        return "py3", "none", super().get_tag()[2]


setup(
    ext_modules=[Extension("packfs.libpackfs", [])],
    cmdclass={"build_ext": BuildLibrary, "bdist_wheel": Wheel},
)
