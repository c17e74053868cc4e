import numpy as np
import pytest
from scipy import stats

from gnnbench.report.statistics import ALPHA, Design, holm

A, B = np.random.default_rng(0).normal([[0.8], [0.78]], 0.02, (2, 10))


def difference(design, a, b):
    return [part[0] for part in design.differences([a, b], np.array([0]), np.array([1]))]


@pytest.mark.parametrize(
    ("test", "b", "expected"),
    [("paired", B, stats.ttest_rel(A, B)), ("welch", B[:6], stats.ttest_ind(A, B[:6], equal_var=False))],
)
def test_agrees_with_scipy(test, b, expected):
    found = difference(Design(test), A, b)
    assert found == pytest.approx([A.mean() - b.mean(), *expected.confidence_interval(), expected.pvalue])


def test_corrected_test_and_interval_follow_nadeau_and_bengio():
    design = Design("corrected", 1 / 8)
    error = np.sqrt((1 / 10 + 1 / 8) * np.var(A - B, ddof=1))
    mean = np.mean(A - B)
    expected = [mean, *stats.t.interval(0.95, 9, mean, error), 2 * stats.t.sf(abs(mean) / error, 9)]
    assert difference(design, A, B) == pytest.approx(expected)
    means = design.means([A])
    assert (*means.low, *means.high) == pytest.approx(stats.t.interval(0.95, 9, A.mean(), 0.225**0.5 * A.std(ddof=1)))


@pytest.mark.parametrize(
    ("design", "a", "b"),
    [
        (Design("paired"), A, A),
        (Design("corrected", 0.1), A, (A + 0.01).astype(np.float32).astype(float)),
        (Design("welch"), np.full(3, 0.7), np.full(10, 0.1)),
        (Design("welch"), A[:1], B),
        (Design("none"), A, B),
    ],
)
def test_no_variance_or_no_test_gives_no_p_value(design, a, b):
    value, *rest = difference(design, a, b)
    assert value == pytest.approx(a.mean() - b.mean())
    assert np.isnan(rest).all()
    assert design.ties([a, b], best=0) == [None, None]


def test_holm_steps_down_over_the_p_values_that_exist():
    adjusted = holm(np.array([0.04, np.nan, 0.01, 0.03, 0.6, 0.7]))
    assert adjusted == pytest.approx([0.12, np.nan, 0.05, 0.12, 1, 1], nan_ok=True)


def test_ties_are_corrected_over_all_pairs():
    noise = np.tile([0.01, -0.01], 5)
    best, near = A, A - 0.009 + noise
    assert ALPHA / 3 < difference(Design("paired"), best, near)[-1] < ALPHA / 2
    assert Design("paired").ties([best, near], best=0) == [True, False]
    # The third model is as close to both, so their pair has the least of three p-values.
    third = A - 0.0045 + np.repeat([0.02, -0.02], 5)
    assert Design("paired").ties([near, best, third], best=1) == [True, True, True]


MODELS, FOLDS, TRIALS, SEEDS, REPEATS = 4, 10, 4, 2, 1000


def nested_benchmark(random, edge=0.0):
    """Real learning on a fresh data set: [models, folds] test accuracies of nearest-centroid classifiers.

    Each model sees its own equally telling features, each fold searches for a feature weighting on its validation
    part, and each seed adds noise to the fit. The first model's signal is stronger by `edge`.
    """
    y = np.tile([-1.0, 1.0], 100)
    signal = np.full((MODELS, 1, 1), 0.25) + edge * (np.arange(MODELS) == 0)[:, None, None]
    x = random.normal(size=(MODELS, len(y), 6)) + signal * y[:, None]
    part = np.arange(len(y)) * FOLDS // len(y)
    test = part == np.arange(FOLDS)[:, None]
    val = np.roll(test, 1, axis=0)
    fit = (~test & ~val) * y @ x / (0.8 * len(y))

    def accuracy(weightings, rows):
        weights = fit[:, :, None] * weightings + random.normal(0, 0.03, (MODELS, FOLDS, weightings.shape[2], 6))
        held = rows.nonzero()[1].reshape(FOLDS, -1)
        return ((x[:, held] * y[held][..., None]) @ weights.swapaxes(2, 3) > 0).mean(axis=2)

    proposals = random.random((MODELS, FOLDS, TRIALS, 6))
    chosen = np.take_along_axis(proposals, accuracy(proposals, val).argmax(axis=2)[..., None, None], axis=2)
    return accuracy(chosen.repeat(SEEDS, axis=2), test).mean(axis=2)


def searched_splits(random, splits, trials, seeds):
    """[models, splits, seeds] scores of equal models: a split's difficulty, the luck of a search, a seed's noise."""
    quality = random.normal(0, 0.01, (MODELS, splits, trials)) * (trials > 1)
    chosen = (quality + random.normal(0, 0.01, quality.shape)).argmax(axis=2, keepdims=True)
    noise = random.normal(0, 0.005, (MODELS, splits, seeds))
    return random.normal(0.8, 0.02, (splits, 1)) + np.take_along_axis(quality, chosen, axis=2) + noise


def called_different(design, draw, repeats=REPEATS):
    """How often any model is told apart from the best, picked afterwards, and from a reference, picked before."""
    random, calls = np.random.default_rng(0), []
    for _ in range(repeats):
        scores = list(draw(random))
        against_first = design.differences(scores, np.arange(1, MODELS), np.zeros(MODELS - 1, int))
        ties = design.ties(scores, best=np.argmax(np.mean(scores, axis=1)))
        calls.append((False in ties, (holm(against_first.p) < ALPHA).any()))
    return np.mean(calls, axis=0)


@pytest.mark.parametrize(
    ("design", "draw"),
    [
        (Design("corrected", 1 / 8), nested_benchmark),
        (Design("paired"), lambda random: searched_splits(random, 20, trials=8, seeds=3).mean(axis=2)),
        (Design("welch"), lambda random: searched_splits(random, 1, trials=1, seeds=10)[:, 0]),
    ],
    ids=["corrected", "paired", "welch"],
)
def test_equal_models_are_seldom_called_different(design, draw):
    assert called_different(design, draw).max() <= ALPHA + 2 * np.sqrt(ALPHA * (1 - ALPHA) / REPEATS)


def test_a_better_model_is_found():
    assert called_different(Design("corrected", 1 / 8), lambda random: nested_benchmark(random, 0.4), 100).min() > 0.8


def test_a_test_over_seeds_after_one_search_would_mislead():
    def draw(random):
        return searched_splits(random, 1, trials=8, seeds=10)[:, 0]

    assert called_different(Design("welch"), draw, 100).min() > 0.5
    assert called_different(Design("none"), draw, 100).max() == 0


def test_one_more_right_in_each_fold_is_no_evidence():
    sizes, right = np.array([134, 133, 133]), np.array([70, 64, 66])
    a, b = (right + 1) / sizes, right / sizes
    assert difference(Design("corrected", 0.6), a, b)[-1] < 1e-4
    error = np.sqrt(1 / 3 + 0.6) / sizes.mean()
    found = difference(Design("corrected", 0.6, 1 / sizes.mean()), a, b)
    assert found[-1] == pytest.approx(2 * stats.t.sf((a - b).mean() / error, 2))


def test_the_resolution_changes_nothing_where_scores_vary_more():
    assert difference(Design("paired", 0, 0.001), A, B) == difference(Design("paired"), A, B)


def test_a_large_difference_is_found_even_if_it_never_varies():
    assert Design("corrected", 1 / 8, 0.01).ties([np.ones(10), np.full(10, 0.5)], best=0) == [True, False]


def near_twins(random, folds=3):
    """[models, folds] accuracies of equal models that differ in a few of each fold's 133 or 134 test items."""
    return (random.binomial(130, 0.5, folds) + random.binomial(3, 0.5, (MODELS, folds))) / (
        133 + (np.arange(folds) < 1)
    )


def test_models_that_differ_in_a_few_items_need_the_resolution():
    assert called_different(Design("corrected", 0.6), near_twins).min() > ALPHA
    assert called_different(Design("corrected", 0.6, 1 / 133.3), near_twins).max() < ALPHA / 10
