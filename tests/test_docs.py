"""The manual's Python snippets run, its commands parse, and its links lead somewhere."""

import json
import re
import shlex
from pathlib import Path

import pytest
import trimesh
import typer.main

from python_models.cli import app
from tests.jaws import jaw, write_jaws
from toothops.mesh import write_ply
from toothops.mesh.annotation import read_annotation

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "python_models/weights/MODEL_CARD.md", *sorted(ROOT.glob("docs/*.md"))]
TESTED_ELSEWHERE = {"moving-over.md", "distributed.md"}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(page):
    return re.findall(r"\btoothops (.*)", re.sub(r"\\?\n +", " ", "".join(blocks(page, "sh"))))


def links(page):
    return re.findall(r"]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`]*`", "", page.read_text()))


def each_page_with(items):
    return pytest.mark.parametrize("page", list(filter(items, PAGES)), ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page_with(lambda page: blocks(page, "python") and page.name not in TESTED_ELSEWHERE)
def test_python_snippets_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scan = jaw()
    trimesh.Trimesh(scan.mesh.vertices, scan.mesh.faces, process=False).export("scan.stl")
    write_ply("007_lower.ply", scan.mesh, scan.face_labels)
    write_jaws(tmp_path / "clinic_scans", 1, labelled=False)
    names = {"point": scan.mesh.face_centres()[scan.face_labels == 36].mean(0)}
    for snippet in blocks(page, "python"):
        exec(snippet, names)
    assert len(names) > 2


def test_the_example_annotation_is_read(tmp_path):
    (text,) = blocks(ROOT / "docs/annotations.md", "json")
    write_ply(tmp_path / "a.ply", jaw().mesh, jaw().face_labels)
    (tmp_path / "a.teeth.json").write_text(text)
    assert len(read_annotation(tmp_path / "a.ply").centroids) == len(json.loads(text)["teeth"])


@each_page_with(commands)
def test_commands_and_their_options_exist(page):
    for line in commands(page):
        command, words = typer.main.get_command(app), shlex.split(re.sub(r"[][]", "", line), comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        options = {name for each in command.params for name in each.opts}
        assert {word for word in words if word.startswith("-")} <= options


@each_page_with(links)
def test_links_lead_somewhere(page):
    for path, anchor in links(page):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
