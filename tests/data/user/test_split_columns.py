"""Splits by a column of times or of groups."""

import numpy as np
import pandas as pd
import pytest
import torch
from data_cases import unordered
from torch_geometric.data import Data

import gnnbench
from gnnbench.data.finishing import finish
from gnnbench.data.prepare import prepare
from gnnbench.errors import InputError
from gnnbench.spec.catalog import load_benchmark

IDS = np.arange(60)
DAYS = np.random.default_rng(0).permutation(60)
DATES = pd.Series(pd.Timestamp("2023-12-01") + pd.to_timedelta(DAYS, "D"))
EDGES = pd.DataFrame({"source": IDS, "target": (IDS + 1) % 60})
NODES = pd.DataFrame({"id": IDS, "x": np.sin(IDS), "label": IDS % 2})


def prepared(*frames, **options):
    data = gnnbench.from_frames(*frames, **options)
    return finish(data.benchmark, data.dataset)


def days(fold):
    return [sorted(DAYS[part]) for part in vars(fold).values()]


IN_ORDER = [list(range(48)), list(range(48, 54)), list(range(54, 60))]
FORMS = ("%Y-%m-%d", "%Y/%m/%d %H:%M", "%Y-%m-%dT%H:%M:%S+02:00", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y", "%Y%m%d")
FORMS += ("%d%m%Y", "%m%d%Y", "%Y-%m-%d %H:%M:%S UTC", "%m/%d/%y", "%d-%b-%y", "%A, %B %d, %Y", "%a %b %d %H:%M:%S %Y")
MONTHS = pd.Series(pd.period_range("2019-05", periods=60, freq="M")[DAYS])
HOURS = pd.Series(pd.Timestamp("2021-05-12 05:30") + pd.to_timedelta(DAYS * 11, "h"))


@pytest.mark.parametrize("when", [DAYS, DAYS / 8 - 3, *(DATES.dt.strftime(form) for form in FORMS)])
def test_the_latest_nodes_are_tested_and_their_time_is_no_feature(new, when):
    result = new("--time when", edges=EDGES, nodes=NODES.assign(when=when))
    assert (days(*result.folds), result.dataset.graphs.x.shape[1]) == (IN_ORDER, 1)


@pytest.mark.parametrize("when", [DATES, DATES.dt.date, DATES.dt.tz_localize("Asia/Tokyo"), MONTHS])
def test_a_frames_own_dates_serve(when):
    assert days(*prepared(EDGES, NODES.assign(when=when), time="when").folds) == IN_ORDER


@pytest.mark.parametrize(
    "when",
    [
        *(MONTHS.dt.strftime(form) for form in ("%m.%Y", "%m/%Y", "%m%Y", "%b %Y", "%Y.%m", "%d-%b-%Y")),
        *(HOURS.dt.strftime(form) for form in ("%Y-%m-%d %I:%M %p", "%m/%d/%Y %I:%M %p", "%Y%m%dT%H%M")),
        [f"{month.year}.{month.month}" for month in MONTHS],
        [f"{2000 + day // 4}Q{day % 4 + 1}" for day in DAYS],
        [f"{2000 + day // 50}-W{day % 50 + 1:02}" for day in DAYS],
        [f"{month.month}/17/{month.year % 100}" for month in MONTHS],
        DATES.dt.strftime("%d%m%Y").astype(int),
        MONTHS.dt.strftime("%Y.%m").astype(float),
        2000 + DAYS / 4,
        41_990 + DAYS * 3,
    ],
)
def test_times_are_put_in_their_true_order_whichever_row_is_first(when):
    for first in (0, 59):
        rows = np.argsort(first != DAYS, kind="stable")
        (fold,) = prepared(EDGES, NODES.assign(when=when).iloc[rows], time="when").folds
        assert [sorted(DAYS[rows[part]]) for part in vars(fold).values()] == IN_ORDER


def test_new_tells_the_ranges_of_times_and_the_groups(new):
    new("--time when", edges=EDGES, nodes=NODES.assign(when=DATES))
    assert "train 2023-12-01 to 2024-01-17; val 2024-01-18 to 2024-01-23; test 2024-01-24 to 2024-01-29" in new.said
    new("--time when --no-bipartite", edges=EDGES.assign(when=DAYS))
    assert "train 0 to 47; val 48 to 53; test 54 to 59" in new.said
    new("--group site --folds 3", edges=EDGES, nodes=NODES.assign(site=IDS.clip(9)))
    assert "Groups:     51; the largest has 10 nodes" in new.said


def ring(**attributes):
    return Data(torch.tensor(np.sin(IDS))[:, None], torch.tensor(EDGES.to_numpy().T), **attributes)


@pytest.mark.parametrize("when", [torch.tensor(DAYS), DATES.to_numpy(), DATES.dt.strftime("%d.%m.%Y").tolist()])
def test_pyg_data_and_its_npz_file_are_split_by_time(tmp_path, when):
    file = gnnbench.from_pyg(ring(y=IDS % 2, when=when), time="when").save(tmp_path / "ring.yaml")
    result = prepare(load_benchmark(str(file)), None)
    assert (days(*result.folds), result.dataset.graphs.x.shape[1]) == (IN_ORDER, 1)


def test_pyg_links_are_split_by_time():
    data = ring(time=np.r_[DAYS, DAYS + 99], edge_sign=np.r_[IDS % 3, IDS % 5])
    data.edge_index = torch.cat([data.edge_index, data.edge_index.flip(0)], dim=1)
    data = gnnbench.from_pyg(data, time="time", attributes=["edge_sign"], bipartite=False)
    (fold,) = finish(data.benchmark, data.dataset).folds
    assert unordered(fold.test.positive) == unordered(EDGES.to_numpy()[DAYS >= 54])
    assert data.dataset.graphs.edge_arrays["edge_sign"].max() == 2


@pytest.mark.parametrize("name", ["split_idx", "split", "splits", "idx_split"])
def test_a_split_that_pyg_data_holds_as_a_dictionary_is_used_or_asked_about(name):
    split = {"train": IDS[:40], "valid": IDS[40:50], "test": IDS[50:]}
    for given in (split, [split, split]):
        folds = gnnbench.from_pyg(ring(y=IDS % 2, **{name: given})).dataset.given_folds
        assert [fold.test.tolist() for fold in folds] == [list(range(50, 60))] * (1 if given is split else 2)
    assert not gnnbench.from_pyg(ring(y=IDS % 2, **{name: split}), ignore=[name]).dataset.given_folds
    with pytest.raises(InputError, match=f"has '{name}'.* give just one split"):
        gnnbench.from_pyg(ring(y=IDS % 2, train_mask=IDS < 9, **{name: split}))


@pytest.mark.parametrize("part", [{"valid_mask": IDS > 50}, {"val_idx": IDS[50:]}, {"valid": IDS[50:]}])
def test_a_part_of_a_split_under_another_name_is_told_what_works(part):
    with pytest.raises(InputError, match="train_mask, val_mask and test_mask, or as the lists"):
        gnnbench.from_pyg(ring(y=IDS % 2, train_mask=IDS < 9, **part))


def test_pyg_graphs_are_grouped():
    edge = torch.tensor([[0], [1]])
    graphs = [Data(torch.full((2, 1), n / 7), edge, y=n % 2, patient=f"p{DAYS[n] // 4}") for n in range(60)]
    data = gnnbench.from_pyg(graphs, group="patient", folds=3)
    for fold in finish(data.benchmark, data.dataset).folds:
        assert sorted(patient for part in vars(fold).values() for patient in set(DAYS[part] // 4)) == list(range(15))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "when", "split": {"train": IDS[:9], "test": IDS[9:]}}, "Keep one"),
        ({"time": "when", "features": ["x", "when"]}, "both time and node features"),
        ({"group": "when", "task": "link"}, "has no effect"),
        ({"time": "when"}, "row 0: the blank in column 'when' is no time"),
    ],
)
def test_refusals_of_arrays(options, message):
    with pytest.raises(InputError, match=message):
        gnnbench.from_pyg(ring(y=IDS % 2, when=np.r_[np.nan, DAYS[1:]]), **options)


def test_a_hold_out_of_uneven_groups_has_the_wanted_shares_and_tells_the_real_ones():
    ids, protocol = np.arange(200), {"kind": "holdout", "splits": 20}
    edges = pd.DataFrame({"source": ids, "target": (ids + 1) % 200})
    nodes = pd.DataFrame({"id": ids, "x": np.sin(ids), "label": ids % 2, "site": ids.clip(89) // 2})
    result = prepared(edges, nodes, group="site", protocol=protocol)
    assert {tuple(map(len, vars(fold).values())) for fold in result.folds} == {(144, 16, 40)}
    assert len({tuple(fold.test) for fold in result.folds}) == 20
    result = prepared(edges, nodes.assign(site=ids // 50), group="site", protocol=protocol)
    assert result.protocol == "20 stratified splits of 50/25/25 with groups together"


def test_equal_times_stay_in_one_part(new):
    result = new("--time year", edges=EDGES, nodes=NODES.assign(year=2000 + DAYS // 20))
    assert days(*result.folds) == np.arange(60).reshape(3, 20).tolist()
    assert result.protocol == "one split by time of 33/33/33"


def test_graphs_are_split_by_time_also_in_a_subset():
    edges = pd.DataFrame({"graph": IDS.repeat(2), "source": [0, 1] * 60, "target": [1, 2] * 60})
    edges = edges.assign(label=edges["graph"] % 2, when=DAYS.repeat(2))
    assert days(*prepared(edges, graph="graph", time="when").folds) == IN_ORDER
    half = prepared(edges, graph="graph", time="when", subset={"size": 30})
    train, val, test = (DAYS[half.dataset.graph_names[part].astype(int)] for part in vars(*half.folds).values())
    assert train.max() < val.min() <= val.max() < test.min()


def test_a_link_has_the_time_and_the_weight_of_its_first_appearance(new):
    first = EDGES.assign(when=DAYS, weight=1.0)
    later = first.rename(columns={"source": "target", "target": "source"}).assign(when=99, weight=7.0)
    void = pd.DataFrame({"source": [5, IDS[DAYS == 59][0]], "when": -1, "weight": [1.0, 0]})
    void["target"] = [5, (void["source"][1] + 1) % 60]
    result = new("--time when --repeats sum --no-bipartite", edges=pd.concat([later, void, first])[first.columns])
    (fold,), pairs = result.folds, EDGES.to_numpy()
    for links, expected in zip((fold.train, fold.val.positive, fold.test.positive), IN_ORDER, strict=True):
        assert unordered(links) == unordered(pairs[np.isin(DAYS, expected)])
    assert set(result.dataset.graphs.edge_weight) == {1}
    assert result.dataset.cleaned["later repeats of a link dropped"] == 61
    assert not unordered(np.r_[fold.val.negative, fold.test.negative]) & unordered(pairs)


@pytest.mark.parametrize("more", ["--folds 3", "--protocol holdout"])
def test_a_group_stays_in_one_part_and_is_no_feature(new, more):
    result = new(f"--group patient {more}", edges=EDGES, nodes=NODES.assign(patient=[f"p{day // 4}" for day in DAYS]))
    assert result.dataset.graphs.x.shape[1] == 1
    for fold in result.folds:
        assert sorted(patient for part in vars(fold).values() for patient in set(DAYS[part] // 4)) == list(range(15))


def test_a_large_group_is_never_spent_on_validation(new):
    result = new("--group site --folds 20", edges=EDGES, nodes=NODES.assign(site=IDS.clip(30)))
    assert max(len(fold.val) for fold in result.folds) <= 6


def test_twins_join_their_groups():
    """Each path is the twin of one in the next group but one."""
    lengths = np.r_[np.arange(2, 22), np.arange(2, 22)]
    edges = pd.DataFrame([(g, n, n + 1) for g, size in enumerate(lengths) for n in range(size)])
    graphs = pd.DataFrame({"graph": range(40), "label": [0, 1] * 20, "lab": np.arange(40) // 2})
    result = prepared(edges.set_axis(["graph", "source", "target"], axis=1), None, graphs, group="lab", folds=2)
    for part in (part for fold in result.folds for part in vars(fold).values()):
        assert set(part) == set(part ^ 1) == set((part + 20) % 40)


def test_only_labelled_rows_need_a_time(new):
    table = NODES.assign(when=DAYS).astype({"label": float, "when": float})
    table.loc[4, "when"] = np.nan
    with pytest.raises(InputError, match="line 6: the blank in column 'when' is no time"):
        new("--time when", edges=EDGES, nodes=table)
    table.loc[4, "label"] = np.nan
    assert sum(map(len, days(*new("--time when", edges=EDGES, nodes=table).folds))) == 59


@pytest.mark.parametrize(
    ("line", "column", "message"),
    [
        ("--time c", [f"{day % 12 + 1}/{day // 12 + 1}/2024" for day in DAYS], "the day or the month first"),
        ("--time c", [*DATES.dt.strftime("%Y-%m-%d")[1:], "2024-13-01"], "line 61: '2024-13-01'.* cannot be read"),
        ("--time c", ["spring", "summer", "autumn"] * 20, "cannot be read as a time"),
        ("--time c", [f"{day % 12 + 1:02}{day // 12 + 1:02}2024" for day in DAYS], "the day or the month first"),
        ("--time c", DATES.dt.strftime("%d/%m/%y"), "could have the year, the day"),
        ("--time c", [float(f"{month.year}.{month.month}") for month in MONTHS], "a fraction of a year, or in a month"),
        ("--time c", MONTHS.dt.strftime("%m.%Y").astype(float), r"\.202' .*cannot be read"),
        ("--time c", [f"7/17/{day + 40}" for day in DAYS], "cannot be read"),
        ("--group c", ["7", "8", "7.0"] * 20, "nearly the group '7'"),
        ("--group c", ["7", "7", "007"] * 20, "nearly the group '7'.*--categorical"),
        ("--time c", DAYS % 2, "three different times, and there are 2"),
        ("--time c", "", "is no time"),
        ("--time c --features c", DAYS, "cannot be both time and"),
        ("--time c --folds 3", DAYS, "--folds has no effect"),
        ("--time c --protocol cv", DAYS, "takes no notice of --time"),
        ("--time c --group x", DAYS, "Both --time and --group"),
        ("--protocol time", DAYS, "needs a column of times"),
        ("--group c", DAYS % 4, "as many groups, and there are 4"),
        ("--group c", ["Ann", "Bo", "ann"] * 20, "nearly the group"),
        ("--group c", ["Ann", "Bo", "n/a"] * 20, "could be a group or a gap"),
        ("--group c --task link", DAYS, "--group has no effect"),
    ],
)
def test_refusals(new, line, column, message):
    with pytest.raises(InputError, match=message):
        new(line, edges=EDGES, nodes=NODES.assign(c=column))
