"""Hands the extension's build to csrc/ninja_build.py; pyproject.toml has the rest."""

import shutil
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

sys.path.insert(0, str(Path(__file__).parent))
from csrc import ninja_build


class NinjaBuild(build_ext):
    def build_extension(self, extension: Extension) -> None:
        try:
            # A fixed folder keeps rebuilds incremental; setuptools gives editable installs a new one each time.
            library = ninja_build.build_extension(Path("build/extension").resolve())
        except ninja_build.BuildError as error:
            sys.exit(f"toothops: {error}")
        target = Path(self.get_ext_fullpath(extension.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, target)


setup(
    setup_requires=[] if ninja_build.find_torch() else ["torch>=2.10"],
    ext_modules=[Extension("toothops._C", sources=[])],
    cmdclass={"build_ext": NinjaBuild},
)
