import os

import pytest

from csrc import ninja_build


@pytest.fixture(scope="session")
def nvcc():
    """Its path. The emulator needs the toolkit too, for its host-side headers."""
    found = ninja_build.find_nvcc()
    if found is None:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("nvcc was not found, so the CUDA kernels can be neither compiled nor emulated")
    return found
