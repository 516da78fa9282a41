"""Running a command in this process, and looking at what it wrote."""

import trimesh
from typer.testing import CliRunner

from python_models.cli import app


def toothops(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def write_box(path):
    """A valid mesh that is answered at once, with no teeth."""
    path.parent.mkdir(parents=True, exist_ok=True)
    trimesh.creation.box((30, 30, 30)).export(path)
    return path
