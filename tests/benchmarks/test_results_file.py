import json

import pytest

from benchmarks import report, results_file


def rows(case, **times):
    return [{"work": "FPS", "case": case, "contender": name, "ms": ms} for name, ms in times.items()]


def test_a_case_is_replaced_only_with_all_its_contenders():
    earlier = rows("a", toothops=1, peer=2) + rows("b", toothops=3, peer=4)
    later = rows("c", toothops=5) + rows("b", toothops=6) + rows("a", toothops=7, peer=8)
    assert [row["ms"] for row in results_file.merged(earlier, later)] == [7, 8, 3, 4, 5]


def test_another_machines_file_is_refused(tmp_path):
    path = tmp_path / "new" / "cpu.json"
    results_file.write(path, {"name": "A", "threads": 2, "limits": {}}, rows("a", toothops=1))
    assert results_file.read_for_merging(path, {"name": "A", "threads": 2})["rows"] == rows("a", toothops=1)
    with pytest.raises(ValueError, match="another threads"):
        results_file.read_for_merging(path, {"name": "A", "threads": 1})


def test_the_docs_show_the_committed_results():
    results = json.loads((report.ROOT / "benchmarks/results/cpu.json").read_text())
    assert report.section(results) in (report.ROOT / "docs/benchmarks.md").read_text()
    assert report.summary(report.races_by_work(results["rows"])) in (report.ROOT / "README.md").read_text()
