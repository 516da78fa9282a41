"""The names of a result's files, and how to tell them from a user's own."""

from dataclasses import dataclass
from pathlib import Path

from toothops import fdi
from toothops.mesh.find import TOOTH_FOLDER_SUFFIX, is_result_mesh
from toothops.mesh.read import starts_with
from toothops.mesh.viewer import PAGE_START


@dataclass(frozen=True)
class ResultFiles:
    """NAME.json, NAME.ply and NAME.png in `folder`, and on request NAME.html and NAME.teeth/FDI.ply."""

    folder: Path
    name: str

    def path(self, suffix: str) -> Path:
        return self.folder / f"{self.name}{suffix}"

    def tooth(self, number: int) -> Path:
        return self.path(TOOTH_FOLDER_SUFFIX) / f"{number}.ply"

    def affected(self, html: bool) -> list[Path]:
        """Every file that a new result replaces or removes. A page is removed only if it is an earlier result's."""
        has_page = html or starts_with(self.path(".html"), PAGE_START)
        suffixes = [".ply", ".png", ".json", *([".html"] if has_page else [])]
        has_teeth = self.path(TOOTH_FOLDER_SUFFIX).is_dir()
        teeth = filter(Path.exists, map(self.tooth, (*fdi.PERMANENT, *fdi.PRIMARY) if has_teeth else ()))
        return [*map(self.path, suffixes), *teeth]


def is_result(file: Path) -> bool:
    """Whether this is a mesh that `segment` wrote, or the JSON file beside one."""
    return file.suffix in (".ply", ".json") and is_result_mesh(file.with_suffix(".ply"))
