from xml.etree import ElementTree

import pytest
from ledgers import result, write

from gnnbench.errors import InputError
from gnnbench.report.export import export
from gnnbench.report.results import load


def test_every_chart_is_a_file_with_its_legend_and_the_same_bytes_each_time(tmp_path):
    results = load(write(tmp_path, result("gcn")))
    first = {path.name: path.read_bytes() for path in results.write_figures(tmp_path)}
    charts = ["scores-per-seed", "score-against-time", "learning-curves-validation", "learning-curves-training"]
    assert list(first) == [f"toy-{chart}.{suffix}" for chart in charts for suffix in ("svg", "pdf")]
    for chart in charts:
        assert "gcn" in [text.text for text in ElementTree.fromstring(first[f"toy-{chart}.svg"]).findall(".//{*}text")]
        assert first[f"toy-{chart}.pdf"].startswith(b"%PDF") and b"/Type3" not in first[f"toy-{chart}.pdf"]
    assert {path.name: path.read_bytes() for path in results.write_figures(tmp_path)} == first


@pytest.mark.filterwarnings("error")
def test_any_names_give_distinct_files_within_the_folder(tmp_path, capfd):
    made = [result("图", benchmark=name, speed=None, epochs=1) for name in ("../a", "A")]
    paths = load(write(tmp_path, *made)).write_figures(tmp_path / "figures")
    assert len(paths) == 8 and set(paths) == set((tmp_path / "figures").iterdir())
    assert "lacks 图" in capfd.readouterr().err


def test_an_export_has_figures_and_a_users_file_is_not_replaced(tmp_path):
    export(load(write(tmp_path / "out", result("gcn"))), tmp_path)
    (mine := tmp_path / "toy-score-against-time.pdf").write_bytes(b"%PDF mine")
    with pytest.raises(InputError, match="gnnbench did not write it"):
        load(tmp_path).write_figures(tmp_path)
    assert mine.read_bytes() == b"%PDF mine" and not list(tmp_path.glob("*.svg"))
