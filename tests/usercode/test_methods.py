"""However a method is written, it trains as a plain loop would train it."""

import runpy
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import toys
from own_models import METHODS, assert_alike, assert_as_alone, entry_plan, outcome_of, train

import gnnbench
from gnnbench.checking import check
from gnnbench.engine.jobs import open_trainer
from gnnbench.errors import InputError
from gnnbench.ops.seeding import seed_everything
from gnnbench.planning.fitting import UnfitError

CLASSES = runpy.run_path(METHODS)


@pytest.mark.parametrize("task", ["node", "graph", "link"])
@pytest.mark.parametrize("name", ["TakesDataset", "TakesArguments", "OtherOrder", "ReturnsMore"])
def test_other_signatures_give_the_same_numbers(name, task):
    assert_alike(outcome_of(name, task), outcome_of("Plain", task), tolerance=0)
    assert train(entry_plan(name, task, runs=3))[1:] == ("packed", "")


@pytest.mark.parametrize(
    ("name", "task", "metric"),
    [("RestatesLoss", "node", None), ("RestatesLoss", "graph", None), ("FlatRegression", "graph", "rmse")],
)
def test_a_loss_that_restates_the_tasks_gives_the_same_numbers(name, task, metric):
    assert_alike(outcome_of(name, task, metric=metric), outcome_of("Plain", task, metric=metric))


@pytest.mark.parametrize(
    ("name", "loss"),
    [
        ("Penalised", lambda out, penalty, y: F.cross_entropy(out, y) + penalty),
        ("OwnLoss", lambda out, penalty, y: F.multi_margin_loss(out, y) + 0.5 * penalty),
    ],
)
@pytest.mark.parametrize("runs", [1, 2])
def test_a_models_loss_trains_it_and_the_tasks_loss_validates_it(name, loss, runs):
    pack = entry_plan(name, "node", runs=runs, folds=1)
    outcomes, path, _ = train(pack)
    assert path == ("packed" if runs > 1 else "alone")
    x, edges = torch.tensor(pack.problem.graphs.x), torch.tensor(pack.problem.graphs.edges).long()
    for run, outcome in zip(pack.runs, outcomes, strict=True):
        seed_everything(run.seed)
        net, (trained, val) = CLASSES[name](x.shape[1], 3), (run.split.train, run.split.val)
        adam = torch.optim.Adam(net.parameters(), run.params["lr"], weight_decay=run.params["weight_decay"])
        for found in outcome.curves:
            adam.zero_grad()
            out, penalty = net(x, edges)
            (expected := loss(out[trained.items], penalty, torch.tensor(trained.labels))).backward()
            adam.step()
            validated = F.cross_entropy(net(x, edges)[0][val.items], torch.tensor(val.labels))
            assert found[:2] == pytest.approx([expected.item(), validated.item()], rel=1e-4)


@pytest.mark.parametrize("task", ["node", "graph"])
def test_the_train_mask_of_a_loss_picks_the_rows_of_its_labels(task):
    assert_alike(outcome_of("MasksItsLoss", task), outcome_of("Plain", task))
    pack = entry_plan("MasksItsLoss", task, runs=2, folds=1)
    assert_as_alone(pack, train(pack)[0])


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("ListsLosses", "the list that forward returns as item 1"),
        ("NamesLosses", "the dict that forward returns as item 1"),
        ("Regularised", "`regularizer` would never be called"),
        ("HasSecondLoss", "`loss_smooth` would never be called"),
        ("HasOptimiser", "`sgd` would never take a step"),
        ("CutsGradients", "no gradient would reach"),
    ],
)
def test_a_part_that_would_not_shape_training_is_refused(name, said):
    with pytest.raises(InputError, match=said):
        entry_plan(name, "node")


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("DecodesApart", "holds both links and non-links"),
        ("DecodesUnnamed", "a name such as `pairs`"),
        ("LossUnnamed", "a name such as `y`"),
    ],
)
def test_a_refused_loss_or_decoder_is_told_what_its_second_argument_must_be(name, said):
    with pytest.raises(InputError, match=said):
        entry_plan(name, "link")


def test_a_models_own_loss_refuses_the_options_of_the_tasks():
    with pytest.raises(InputError, match="label_smoothing would change nothing"):
        entry_plan("OwnLoss", "node", label_smoothing=0.1)


@pytest.mark.parametrize("hide", [False, True])
@pytest.mark.parametrize(
    "name", ["DotDecoder", "SquashingDecoder", "OnlyEncodes", "ScoresPairs", "ScoresPairsOfData", "ScoresAllPairs"]
)
def test_every_way_to_score_pairs_gives_the_same_numbers(name, hide):
    assert_alike(outcome_of(name, "link", hide_targets=hide), outcome_of("Plain", "link", hide_targets=hide))
    assert train(entry_plan(name, "link", runs=3, hide_targets=hide))[1:] == ("packed", "")


@pytest.mark.parametrize("hide", [False, True])
@pytest.mark.parametrize("name", ["RestatesLoss", "autoencoder", "variational"])
def test_a_link_models_loss_gets_links_and_as_many_non_links(name, hide, monkeypatch):
    monkeypatch.setattr(torch, "randn_like", torch.ones_like)
    pack = entry_plan(name, "link", hide_targets=hide)
    with open_trainer(pack, toys.CPU) as trainer:
        batch, truth = trainer.loader.step(None)
        found, net = trainer.losses(batch, truth)[1], trainer.pack.module.model
    links, (positive, negative) = pack.runs[0].split.train.items.tolist(), batch.pairs.ids.view(2, 2, -1).unbind(1)
    assert all(link in links for link in positive.T.tolist())
    assert not any(sorted(pair) in links or pair[0] == pair[1] for pair in negative.T.tolist())
    z = getattr(net, "encode", net)(torch.tensor(pack.problem.graphs.x), batch.edge_index[0])
    true, false = ((z[pairs[0]] * z[pairs[1]]).sum(1) for pairs in (positive, negative))
    expected = F.softplus(-true).mean() + F.softplus(false).mean()
    expected = {"RestatesLoss": expected / 2, "autoencoder": expected}.get(name) or expected + net.kl_loss() / len(z)
    assert found.item() == pytest.approx(expected.item(), rel=1e-4)


@pytest.mark.parametrize("name", ["RescoresPairs", "RescoresDecoded", "RescoresLabelIndex"])
def test_the_pairs_of_a_loss_line_up_with_its_labels(name):
    assert_alike(outcome_of(name, "link"), outcome_of("RestatesLoss", "link"))
    assert train(entry_plan(name, "link", runs=3))[1:] == ("packed", "")


def test_a_loss_is_told_when_there_are_no_embeddings():
    assert "Return the embeddings" in train(entry_plan("LacksEmbeddings", "link"))[0][0].reason


@pytest.mark.parametrize("name", ["autoencoder", "OnlyEncodes"])
def test_an_autoencoder_is_for_links_alone(name):
    with pytest.raises(UnfitError, match="link tasks"):
        entry_plan(name, "node")


def test_a_constructor_gets_the_number_of_nodes_also_beside_lazy_layers():
    pack = entry_plan("Embeds", "node", runs=2)
    outcomes, path, _ = train(pack)
    assert path == "packed"
    assert outcomes[0].parameters == outcome_of("Plain", "node").parameters + 40 * 50 + 51 * 50
    assert_as_alone(pack, outcomes)


@pytest.mark.parametrize("task", ["node", "graph", "link"])
def test_deg_counts_the_degrees_that_training_knows(task):
    pack = entry_plan("Pna", task)
    graphs, trained = pack.problem.graphs, pack.runs[0].split.train.items
    targets = graphs.edges[1] + graphs.node_ptr[:-1].repeat(graphs.edge_counts)
    degrees = np.bincount(trained.ravel() if task == "link" else targets, minlength=len(graphs.x))
    if task == "graph":
        degrees = degrees[np.isin(np.arange(len(graphs)).repeat(graphs.node_counts), trained)]
    with open_trainer(pack, toys.CPU) as trainer:
        assert trainer.pack.module.model.deg.tolist() == np.bincount(degrees).tolist()


def test_a_scripts_arguments_can_be_set_and_a_typo_is_refused():
    entry = {"model": f"{METHODS}:TakesArguments", "params": {"scale": 0}}
    assert not outcome_of(entry, "node").predictions.any()
    with pytest.raises(InputError, match="'scael'"):
        gnnbench.plan("digits-node", models=[entry | {"params": {"scael": 0}}])


def test_a_constructors_argument_wins_over_a_training_option_of_its_name(tmp_path):
    source = "from methods import Plain\nclass Net(Plain):\n def __init__(self, i, o, clip=5, drop_edge=0):\n"
    (tmp_path / "methods.py").write_text(METHODS.read_text())
    (tmp_path / "my.py").write_text(
        f"{source}  super().__init__(i, o)\n  assert (clip, drop_edge) in [(5, 0), (1e-9, 2)]"
    )
    assert_alike(outcome_of(f"{tmp_path}/my.py:Net", "node", clip=1e-9, drop_edge=2), outcome_of("Plain", "node"), 0)


@pytest.mark.parametrize(
    ("name", "task", "said"),
    [
        ("Penalised", "node", "item 1 is added to the loss"),
        ("ReturnsMore", "graph", "item 1 is dropped"),
        ("OwnLoss", "graph", "its own loss trains it"),
        ("DotDecoder", "link", "it scores the pairs itself"),
        ("Linear", "graph", "fitted"),
    ],
)
def test_check_says_how_each_part_is_used(name, task, said):
    findings = check(f"{METHODS}:{name}", {}, [task])
    assert all(finding.level != "problem" for finding in findings)
    assert any(said in finding.text for finding in findings)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("Plain", []), ("ListsLayers", ["model.more will not train"]), ("AlwaysDrops", ["F.dropout"])],
)
def test_check_notes_layers_that_never_train_and_dropout_that_never_stops(name, expected):
    notes = [finding.text for finding in check(f"{METHODS}:{name}", {}, ["node"]) if finding.level != "ok"]
    assert len(notes) == len(expected) and all(said in note for said, note in zip(expected, notes, strict=True))


def test_check_excuses_a_whole_model_on_the_tasks_that_it_is_not_for():
    def levels(*tasks):
        return {finding.level for finding in check(f"{METHODS}:OwnLoss", {}, tasks)}

    assert "problem" in levels("link") and "problem" not in levels("node", "link")


@pytest.mark.parametrize(("task", "metric"), [("node", None), ("node", "rmse"), ("graph", None), ("graph", "mae")])
def test_fit_and_predict_get_their_folds_data_in_its_own_units(task, metric):
    pack = entry_plan("Linear", task, metric=metric, c=10.0)
    (outcome,), path, _ = train(pack)
    graphs, split = pack.problem.graphs, pack.runs[0].split
    x = graphs.x.astype(float)
    if task == "graph":
        owner = np.arange(len(graphs)).repeat(graphs.node_counts)
        seen = x[np.isin(owner, split.train.items), :3]
        x[:, :3] = (x[:, :3] - seen.mean(0)) / seen.std(0)
        x = np.array([x[owner == graph].sum(0) for graph in range(len(graphs))])
    model = CLASSES["LinearRegression"]() if metric else CLASSES["LogisticRegression"](C=10.0)
    model.fit(x[split.train.items].astype("f"), split.train.labels)
    expected = (model.predict if metric else model.predict_log_proba)(x[split.test_items].astype("f"))
    assert path == "fitted"
    np.testing.assert_allclose(outcome.predictions, expected, rtol=2e-2, atol=2e-2)


def test_a_fitted_link_model_ranks_as_our_control_does():
    ours, theirs = outcome_of("cn", "link"), outcome_of("Neighbours", "link")
    assert theirs.val == ours.val
    assert np.array_equal(*(np.unique(each.predictions, return_inverse=True)[1] for each in (ours, theirs)))


def test_predict_must_give_scores():
    assert "and not classes" in train(entry_plan("GivesClasses", "node"))[0][0].reason


def test_a_fitted_model_follows_its_runs_seed():
    pack = entry_plan("Guesses", "node", runs=2, folds=1)
    first, second, again = train(pack.of([*pack.runs, replace(pack.runs[0], key="again")]))[0]
    assert np.array_equal(first.predictions, again.predictions) and not np.allclose(
        first.predictions, second.predictions
    )


def test_a_fitted_model_is_searched_ranked_and_verified_with_the_others(tmp_path):
    models = [f"{METHODS}:Linear", "mlp"]
    results = gnnbench.run(
        "digits-graph", models=models, trials=3, seeds=1, epochs=1, folds=2, out=tmp_path, mlflow=False
    )
    assert results.complete and set(results.leaderboard()["model"]) == {"Linear", "mlp"}
    assert results.runs.query("model == 'Linear' and stage == 'search'")["params"].nunique() > 1
    checked = gnnbench.verify(tmp_path, sample=4).table
    assert checked["replayed"].min() > 0 and checked["identical"].equals(checked["replayed"])
