import subprocess
import sys
from pathlib import Path

import numpy as np

import python_models
import toothops
from toothops.info import system_info


def test_a_bug_report_gets_the_machine_and_the_libraries():
    info = system_info()
    assert f"numpy {np.__version__}" in info["libraries"]
    assert info["system"].startswith("Linux")
    assert Path(info["extension"]).is_file()


def test_type_information_lies_in_the_packages():
    for package, name in ((toothops, "py.typed"), (toothops, "_C.pyi"), (python_models, "py.typed")):
        assert Path(package.__file__).with_name(name).is_file()


def test_importing_loads_no_mesh_or_model_code():
    program = "import sys, toothops; print(*{'trimesh', 'matplotlib', 'scipy', 'python_models'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout == "\n"
