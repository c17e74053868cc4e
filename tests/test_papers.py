"""The papers' recipes against their published means, in points. `tox -e papers` runs the long ones."""

import pytest

import gnnbench

LONG = pytest.mark.slow
BETTER = pytest.mark.xfail(raises=AssertionError, strict=True, reason="Standardised targets lower the error.")


@pytest.mark.parametrize(
    ("benchmark", "model", "seeds", "tolerance"),
    [
        ("cora", "gcn", 20, 1.0),
        ("citeseer", "gcn", 20, 1.5),
        ("cora", "sgc", 5, 1.0),
        ("citeseer", "sgc", 5, 2.0),
        ("citeseer-heart", "cn", 1, 0.005),
        ("citeseer-heart", "aa", 1, 0.005),
        ("cora-link", "gae", 1, 2.0),
        pytest.param("citeseer-link", "gae", 3, 2.0, marks=LONG),
        *(pytest.param(name, "vgae", 3, 2.0, marks=LONG) for name in ("cora-link", "citeseer-link")),
        *(pytest.param("cora-random", model, 1, 1.0, marks=LONG) for model in ("gcn", "gat", "mlp")),
        pytest.param("minesweeper-luo", "gcn", 1, 1.0, marks=LONG),
        pytest.param("amazon-photo", "sage", 3, 1.0, marks=LONG),
        pytest.param("citeseer-heart", "gae", 3, 2 * 0.82, marks=LONG),
        pytest.param("citeseer-heart", "ncn", 1, 2 * 1.21, marks=LONG),
        *(pytest.param("ogbg-molbace", model, 3, 3.0, marks=LONG) for model in ("gcn", "gine")),
        pytest.param("ogbg-molesol", "gcn", 3, 10.0, marks=LONG),  # This is 0.1 of RMSE.
        pytest.param("ogbg-molesol", "gine", 3, 10.0, marks=[LONG, BETTER]),
        *(pytest.param(name, "grand", seeds, 1.0, marks=LONG) for name, seeds in (("cora", 2), ("citeseer", 3))),
        *(
            pytest.param(name, model, seeds, tolerance, marks=LONG)
            for name, tolerance in (("cora", 1.0), ("citeseer", 2.0))
            for model, seeds in (("gat", 20), ("appnp", 20), ("gcnii", 2))
        ),
    ],
)
def test_a_recipe_reproduces_its_paper(benchmark, model, seeds, tolerance, real_data, tmp_path):
    results = gnnbench.run(benchmark, models=model, trials=0, seeds=seeds, data=real_data, out=tmp_path, mlflow=False)
    (row,) = results.leaderboard().itertuples()
    assert 100 * row.mean == pytest.approx(100 * row.published, abs=tolerance)
