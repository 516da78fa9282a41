import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests.browser import browser
from tests.mesh.samples import small_jaw
from tests.pipeline.results import true_result
from toothops.mesh.palette import label_colours

NAME = "<img src=x onerror=document.title=1><!--<script>{{content}} & 下颌"
WARNING = "</script><b>Look</b> at tooth 16."
CANVAS_WIDTH = 700


@pytest.fixture
def page_file(tmp_path):
    turn = Rotation.from_rotvec([1, 2, 3]).as_matrix()
    true_result(small_jaw("upper"), warnings=(WARNING,), rotation=turn).write(tmp_path, NAME, html=True)
    return tmp_path / f"{NAME}.html"


def spots(image, number):
    """The columns and rows of the canvas that have this tooth's hue."""
    canvas, colour = image[:, :CANVAS_WIDTH].astype(float), label_colours(np.array([number]))[0].astype(float)
    cosines = canvas @ colour / np.linalg.norm(canvas, axis=2).clip(1) / np.linalg.norm(colour)
    return np.argwhere(cosines > 0.9995)[:, ::-1]


def test_names_and_warnings_add_no_markup(page_file):
    text = page_file.read_text()
    assert "<img" not in text and "<b>" not in text and "<!--" not in text


def test_the_page_draws_turns_and_zooms_in_a_browser(page_file, tmp_path):
    with browser(tmp_path / "profile") as page:
        page.open(page_file)
        assert page.value("[document.title, find('h1').innerText, find('#warnings').innerText]") == [
            NAME,
            NAME,
            WARNING,
        ]
        legend = page.value("[...find('tbody').rows].map(row => row.innerText.split('\\t'))")
        assert len(legend) == 14 and legend[5] == ["16", "0.66"]

        start = page.screenshot()
        right, left = spots(start, 16), spots(start, 26)
        assert np.median(right[:, 0]) < 0.3 * CANVAS_WIDTH < 0.7 * CANVAS_WIDTH < np.median(left[:, 0])
        page.drag((300, 350), (450, 350))
        turned = page.screenshot()
        assert np.median(spots(turned, 16)[:, 0]) > np.median(right[:, 0]) + 50

        page.value("find('#occlusal').click()")
        np.testing.assert_array_equal(page.screenshot(), start)
        page.call("Input.dispatchMouseEvent", type="mouseWheel", x=350, y=350, deltaX=0, deltaY=250)
        assert 0.25 < len(spots(page.screenshot(), 16)) / len(right) < 0.5

        assert page.seen("Runtime.exceptionThrown") == []
        assert [entry for entry in page.seen("Log.entryAdded") if entry["entry"]["level"] == "error"] == []
        assert len(page.seen("Network.requestWillBeSent")) == 1  # The page itself.
