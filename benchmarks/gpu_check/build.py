"""Builds the extension into the checkout, as `make build` does, but without pip or setuptools."""

import filecmp
import shutil
import sys
import sysconfig

from benchmarks.gpu_check.workers import ROOT
from csrc import ninja_build

INSTALLED = ROOT / "toothops" / f"_C{sysconfig.get_config_var('EXT_SUFFIX')}"


def main() -> None:
    try:
        library = ninja_build.build_extension(ROOT / "build/extension")
    except ninja_build.BuildError as error:
        sys.exit(f"toothops: {error}")
    if not (INSTALLED.exists() and filecmp.cmp(library, INSTALLED, shallow=False)):
        INSTALLED.unlink(missing_ok=True)  # writing into it would crash any process that has it loaded
        shutil.copy(library, INSTALLED)

    import toothops

    print(toothops.build_info())


if __name__ == "__main__":
    main()
