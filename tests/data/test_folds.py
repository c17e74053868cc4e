import numpy as np
import pytest
from data_cases import benchmark, labelled_path, many, prepared
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from gnnbench.data.dataset import Dataset, Fold
from gnnbench.data.splits.folds import cross_validation, hold_outs, per_class_splits
from gnnbench.errors import InputError
from gnnbench.spec.protocols import CrossValidation, HoldOut, PerClass

seeded = settings(derandomize=True, deadline=None, database=None)
labels = st.lists(st.integers(-1, 4), min_size=20, max_size=120).map(np.array)
seeds = st.integers(0, 99)


def assert_partitions_the_labelled(fold, labelled):
    assert sorted([*fold.train, *fold.val, *fold.test]) == np.flatnonzero(labelled).tolist()


@seeded
@given(labels, st.integers(2, 10), seeds)
def test_cv_tests_each_labelled_item_once_with_classes_spread_evenly(y, k, seed):
    assume((y >= 0).sum() >= 2 * k)
    folds = cross_validation(y, CrossValidation(kind="cv", folds=k, seed=seed))
    assert sorted(np.concatenate([fold.test for fold in folds])) == np.flatnonzero(y >= 0).tolist()
    counts = np.array([np.bincount(y[fold.test], minlength=5) for fold in folds])
    assert np.ptp(counts, axis=0).max() <= 1
    assert np.ptp(counts.sum(axis=1)) <= 1
    for fold in folds:
        assert_partitions_the_labelled(fold, y >= 0)
        assert len(fold.val) == max(1, round(0.1 * (len(fold.train) + len(fold.val))))


@seeded
@given(labels, st.integers(2, 5), st.integers(8, 40), seeds)
def test_grouped_cv_never_parts_a_group(y, k, kinds, seed):
    groups = np.random.default_rng(seed).integers(kinds, size=len(y))
    assume(len(set(groups[y >= 0])) >= k)
    folds = cross_validation(y, CrossValidation(kind="cv", folds=k, seed=seed), groups)
    assert sorted(np.concatenate([fold.test for fold in folds])) == np.flatnonzero(y >= 0).tolist()
    for fold in folds:
        assert_partitions_the_labelled(fold, y >= 0)
        assert len(fold.test)
        assert sum(len(set(groups[part])) for part in vars(fold).values()) == len(set(groups[y >= 0]))


@seeded
@given(labels, st.floats(0.1, 0.4), seeds)
def test_hold_out_has_its_share_and_keeps_every_class_in_training(y, share, seed):
    assume((y >= 0).sum() >= 15)
    for fold in hold_outs(y, HoldOut(kind="holdout", test=share, splits=2, seed=seed)):
        assert_partitions_the_labelled(fold, y >= 0)
        assert len(fold.test) == round(share * (y >= 0).sum())
        assert set(y[fold.train]) == set(y[y >= 0])
        assert np.abs(np.bincount(y[fold.test], minlength=5) - share * np.bincount(y[y >= 0], minlength=5)).max() < 2


@seeded
@given(st.lists(st.integers(6, 20), min_size=2, max_size=4), seeds)
def test_per_class_splits_have_exact_counts(sizes, seed):
    y = np.random.default_rng(seed).permutation(np.repeat(np.arange(-1, len(sizes)), [3, *sizes]))
    for fold in per_class_splits(y, PerClass(kind="per-class", train=2, validation=3, splits=3, seed=seed)):
        assert_partitions_the_labelled(fold, y >= 0)
        assert np.bincount(y[fold.train]).tolist() == [2] * len(sizes)
        assert np.bincount(y[fold.val]).tolist() == [3] * len(sizes)


@pytest.mark.parametrize("protocol", [{"kind": "cv", "folds": 4}, {"kind": "holdout"}])
def test_regression_skips_missing_targets_and_keeps_negative_ones(protocol):
    y = np.linspace(-5, 5, 40, dtype=np.float32)
    y[::7] = np.nan
    result = prepared(labelled_path(y), "node", protocol, metric="mae")
    assert "random" in result.protocol
    for fold in result.folds:
        assert_partitions_the_labelled(fold, ~np.isnan(y))
        assert y[fold.test].min() < 0 < y[fold.test].max()


@pytest.mark.parametrize(
    ("protocol", "pairing"),
    [
        ({"kind": "cv", "folds": 3}, "corrected"),
        ({"kind": "holdout", "splits": 3}, "corrected"),
        ({"kind": "holdout"}, "single"),
        ({"kind": "per-class", "train": 5, "validation": 5, "splits": 3}, "paired"),
    ],
)
def test_folds_follow_the_protocol_seed_alone(protocol, pairing):
    dataset = labelled_path(np.arange(60) % 2)
    first = prepared(dataset, "node", protocol)
    assert first.pairing == pairing
    assert len(set(first.split_digests)) == len(first.folds)
    assert prepared(dataset, "node", protocol, name="other", epochs=1).split_digests == first.split_digests
    assert not set(prepared(dataset, "node", protocol | {"seed": 1}).split_digests) & set(first.split_digests)


@pytest.mark.parametrize(
    ("y", "protocol", "metric", "message"),
    [
        ([0, 1, 0, 1, -1], {"kind": "cv", "folds": 5}, "accuracy", "5 folds need .* there are 4"),
        ([0, 1], {"kind": "cv", "folds": 2}, "accuracy", "training part of fold 0 is empty"),
        ([0] * 30 + [1] * 2, {"kind": "cv", "folds": 5}, "roc_auc", "one class only"),
        ([0] * 60 + [1] * 50, {"kind": "per-class"}, "accuracy", "class 'rare' has 50 members"),
        ([0, 0, -1, 0], {"kind": "cv", "folds": 2}, "accuracy", "fewer than two classes"),
        ([0, 1] * 10, {"kind": "cv"}, "mae", "labels are classes"),
        ([0.5, 1.5] * 10, {"kind": "cv"}, "accuracy", "labels are continuous"),
        ([0, 1] * 10, {"kind": "given"}, "accuracy", "comes with no node split"),
    ],
)
def test_labels_that_cannot_be_split_are_refused(y, protocol, metric, message):
    with pytest.raises(InputError, match=f"^case: .*{message}"):
        prepared(labelled_path(y, class_names=("common", "rare")), "node", protocol, metric=metric)


@pytest.mark.parametrize(
    ("test", "message"), [([0], "node 0 twice"), ([3], "node 3, which has no label"), ([], "empty")]
)
def test_a_faulty_given_fold_is_refused(test, message):
    fold = Fold(np.array([0]), np.array([1]), np.array(test, np.int64))
    with pytest.raises(InputError, match=message):
        prepared(labelled_path([0, 1, 0, -1], given_folds=(fold,)), "node", {"kind": "given"})


def test_a_node_task_on_many_graphs_is_refused():
    with pytest.raises(InputError, match="needs one graph"):
        prepared(Dataset(many([(2, [(0, 1)])] * 10), np.arange(20) % 2), "node", {"kind": "cv"})


@pytest.mark.parametrize(
    ("task", "protocol", "fields", "message"),
    [
        ("link", {"kind": "cv"}, {}, "Choose from: given, links, heart"),
        ("node", {"kind": "links"}, {}, "does not fit a node task"),
        ("node", {"kind": "cv", "grouped": True}, {}, "needs a graph task"),
        ("node", {"kind": "per-class"}, {"metric": "mae"}, "needs classes"),
        ("graph", {"kind": "errica"}, {"data": {"source": "tu", "name": "MUTAG"}}, "Use 'cv'"),
        ("link", {"kind": "heart"}, {"data": {"source": "planetoid", "name": "Cora"}}, "CiteSeer"),
        ("link", {"kind": "links", "test": 0.5, "validation": 0.5}, {}, "nothing for training"),
        ("graph", {"kind": "cv"}, {"data": {"source": "planetoid", "name": "Cora"}}, "Set task to node or link"),
        ("node", {"kind": "cv"}, {"subset": {"size": 10}}, "subset picks graphs"),
        ("graph", {"kind": "cv"}, {"subset": {"size": 2.5}}, "whole number"),
        ("graph", {"kind": "cv", "fold": 3}, {}, "Did you mean 'folds'"),
        ("graph", {"kind": "hold-out"}, {}, "Did you mean 'holdout'"),
        ("graph", "cv", {}, "protocol: write it as {kind: NAME"),
        ("node", {"kind": "cv"}, {"data": {"source": "plantoid"}}, "Did you mean 'planetoid'"),
    ],
)
def test_a_definition_that_does_not_fit_together_is_refused(task, protocol, fields, message):
    with pytest.raises(InputError, match=message):
        benchmark(task, protocol, **fields)
