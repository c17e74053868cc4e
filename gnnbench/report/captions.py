"""The sentences below a table, which say what was measured and what may be concluded from it."""

from collections.abc import Iterable

from gnnbench.metrics import metric_named
from gnnbench.report.markup import count
from gnnbench.report.ranking import Leaderboard, Row
from gnnbench.store.records import ResultRecord

MARKS = {"worse": "↓", "not separable": "†", "not tested": "?"}
CUT_SHORT = "‡"
CUT_SHORT_MEANING = (
    f"{CUT_SHORT} means that at least half of the final runs ended at the epoch limit and were best in its last tenth, "
    "so more epochs may change the score."
)
MEANINGS = {
    "worse": "significantly worse than the best",
    "not separable": "not separable from the best",
    "not tested": "not tested, for lack of independent scores that vary",
}
TEST_NAMES = {
    "corrected": "Nadeau and Bengio's corrected t-test over folds",
    "paired": "paired t-test over splits; it speaks of this one graph",
    "welch": "Welch's t-test over seeds; it speaks of these configurations on this split",
}
ONE_SEARCH = "all seeds share one search"
UNTESTED = (
    f"on one split {ONE_SEARCH}, whose noise they do not show. "
    "To test, use several folds, as the -cv and -random benchmarks do."
)
ENOUGH_SCORES = 5  # With fewer, a t-test has so few degrees of freedom that it misses even large differences.
LITTLE_MOVED = 0.5
ABLATED = {
    ("edges", "rewired"): "the edges are swapped at random, and every node keeps its degree",
    ("edges", "none"): "the model sees no edges",
    ("features", "random"): "the features are shuffled among the nodes, and among the edges",
}


def metric_title(board: Leaderboard, name: str) -> str:
    """Name a metric, and say whether it is an average over the classes or belongs to one of them."""
    metric, classes = metric_named(name), board.shared.data.class_names if board.shared.data else []
    if board.shared.data and board.shared.data.target == "labels":
        return f"macro {metric.title}"
    if len(classes) == 2 and metric.of_positive_class:
        return f"{metric.title} of class {classes[1]}"
    return f"macro {metric.title}" if len(classes) > 2 and metric.needs_two_classes else metric.title


def metric_label(board: Leaderboard) -> str:
    """Name the metric and its unit as they read within a sentence, such as "accuracy (%)"."""
    return metric_title(board, board.shared.metric) + " (%)" * board.metric.percent


def search(record: ResultRecord) -> str:
    return count(record.trials, "trial") + " with pruning" * record.pruned


def budget(board: Leaderboard) -> str:
    record = board.shared
    fewest, most = (pick(result.record.seeds for result in board.results) for pick in (min, max))
    seeds = count(most, "seed") if fewest == most else f"{fewest} to {most} seeds"
    each = " per fold" * (board.folds > 1)
    given = f"earlier choices ({by})" if (by := record.overrides.get("chosen_by")) else "recipes (0 trials)"
    runs = f"{search(record)} and {seeds}" if record.trials else f"{given}, {seeds}"
    changed = [
        f"at most {value:,} parameters in each network" if key == "max_params" else f"{key} {value}"
        for key, value in sorted(record.overrides.items())
        if key not in ("folds", "epochs", "prune", "chosen_by")
    ]
    return ", ".join([runs + each, *changed])


def protocol_and_budget(board: Leaderboard) -> str:
    record, data = board.shared, board.shared.data
    if data is None:
        return f"Benchmark version {record.version}, not run."
    parts = {
        f"Protocol (v{record.version})": data.protocol.removesuffix("."),
        "Features": data.feature_set,
        "Preprocessing": "; ".join(data.preprocessing),
        "Edge weights are not used by": ", ".join(r.label for r in board.results if r.record.ignores_weights),
        "Budget": budget(board),
        "Cut down": ", ".join(board.results[0].cuts),
    }
    return " ".join([*(f"{name}: {text}." for name, text in parts.items() if text), *_ablations(board)])


def _ablations(board: Leaderboard) -> list[str]:
    """Say what the ablated rows were trained on, and how much of the true data was left in it."""
    records = [result.record.ablation for result in board.results if result.record.ablation]
    used = {setting for record in records for setting in record.settings.items()}
    sentences = [f"With {key}={value}, {text}." for (key, value), text in ABLATED.items() if (key, value) in used]
    if shares := [record.moved for record in records if record.moved is not None]:
        little = ", since few other graphs have these degrees. Such a row still sees much of the true graph"
        is_little = min(shares) < LITTLE_MOVED
        sentences.append(f"Rewiring moved {'only ' * is_little}{min(shares):.0%} of the edges{little * is_little}.")
    return [*sentences, *dict.fromkeys(note for record in records for note in record.notes)]


def leaderboard(board: Leaderboard) -> str:
    sentences = [protocol_and_budget(board)]
    if any(len(result.scores) for result in board.results):
        over = "folds, each the mean of its seeds" if board.folds > 1 else "seeds"
        lower = "" if board.metric.higher_is_better else ", lower is better"
        sentences.append(f"Test {metric_label(board)}{lower}: mean ± sample std over n {over}.")
    if len(board.ranked) > 1:
        sentences += _marks(board)
    sentences += _epoch_limit(board)
    if devices := sorted({result.record.speed.device for result in board.results if result.record.speed}):
        sentences.append(f"Speed: one run alone on {' or '.join(devices)}.")
    return " ".join(sentences)


def comparison(board: Leaderboard, reference: str) -> str:
    lower = "" if board.metric.higher_is_better else "; lower is better"
    sentences = [protocol_and_budget(board), f"Mean test {metric_label(board)} minus that of {reference}{lower}."]
    if reference not in (result.label for result in board.ranked):
        sentences.append(f"No differences: {reference} has no complete result here.")
    elif board.design.test == "none":
        sentences.append(f"No test: {UNTESTED}")
    else:
        sentences.append(f"Intervals and two-sided p-values: {TEST_NAMES[board.design.test]}.")
        sentences.append("Holm's correction is over the rows of this table. There is no p-value without variance.")
        sentences += too_few(board)
    return " ".join(sentences)


def meanings(rows: Iterable[Row]) -> str:
    used = {row.verdict for row in rows}
    text = "; ".join(f"{MARKS[name]} means {text}" for name, text in MEANINGS.items() if name in used)
    return text and f"{text}."


def _marks(board: Leaderboard) -> list[str]:
    """Explain the marks that the table has."""
    if board.design.test == "none":
        return [f"{MARKS['not tested']} means not tested: {UNTESTED}"]
    used = {row.verdict for row in board.rows}
    sentences = [meanings(board.rows)]
    if used & {"worse", "not separable"}:
        sentences.append(f"Test, at a Holm-corrected p < 0.05: {TEST_NAMES[board.design.test]}.")
    return sentences + (too_few(board) if "not separable" in used else [])


def _epoch_limit(board: Leaderboard) -> list[str]:
    ended = {r: r.convergence for r in board.results if r.convergence and r.convergence.at_limit}
    fixed = ", ".join(result.label for result in ended if result.provenance.stopping.get("patience") == 0)
    blind = ", ".join(result.label for result, counts in ended.items() if counts.still_improving is None)
    sentences = {
        "At limit: the final runs that ended at the epoch limit.": ended,
        f"Without early stopping, all do: {fixed}.": fixed,
        f"The last epoch is tested, so convergence is not judged: {blind}.": blind,
        CUT_SHORT_MEANING: any(counts.cut_short for counts in ended.values()),
    }
    return [sentence for sentence, applies in sentences.items() if applies]


def too_few(board: Leaderboard) -> list[str]:
    fewest = min((len(result.scores) for result in board.ranked if len(result.scores) > 1), default=ENOUGH_SCORES)
    if fewest >= ENOUGH_SCORES:
        return []
    scores = count(fewest, "fold" if board.folds > 1 else "seed")
    return [f"{scores} are too few: the test can miss even a large difference. Use at least {ENOUGH_SCORES}."]
