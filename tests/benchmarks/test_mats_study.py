from benchmarks.studies import mats_tables
from benchmarks.studies.mats_plan import plan


def test_the_page_shows_the_committed_results():
    results = mats_tables.read_results()
    assert results.keys() <= set(plan())
    assert mats_tables.sections(results) in mats_tables.PAGE.read_text()
