"""Splits by a column of times or of groups."""

import numpy as np
import pandas as pd
import pytest
from data_cases import unordered

import gnnbench
from gnnbench.data.finishing import finish
from gnnbench.errors import InputError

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


@pytest.mark.parametrize("when", [DAYS, DAYS / 8 - 3, *(DATES.dt.strftime(form) for form in FORMS)])
def test_the_latest_nodes_are_tested_and_their_time_is_no_feature(new, when):
    result = new("--time when", edges=EDGES, nodes=NODES.assign(when=when))
    assert (days(*result.folds), result.dataset.graphs.x.shape[1]) == (IN_ORDER, 1)


@pytest.mark.parametrize("when", [DATES, DATES.dt.date, DATES.dt.tz_localize("Asia/Tokyo")])
def test_a_frames_own_dates_serve(when):
    assert days(*prepared(EDGES, NODES.assign(when=when), time="when").folds) == IN_ORDER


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
