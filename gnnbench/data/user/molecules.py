"""Reads a table that has a row for each molecule, with its SMILES and its labels."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gnnbench.data.dataset import is_labelled
from gnnbench.data.edges import owners
from gnnbench.data.user.base import Reading
from gnnbench.data.user.encoding import Encoded, folds_from_masks, name_features
from gnnbench.data.user.feature_columns import CATEGORICAL, NUMERIC, FeatureColumns
from gnnbench.data.user.label_columns import read_targets, take_labels
from gnnbench.data.user.labels import with_positive
from gnnbench.data.user.limits import check_size
from gnnbench.data.user.options import ColumnOptions
from gnnbench.data.user.roles import Roles
from gnnbench.data.user.settled import settled_labels
from gnnbench.data.user.split_columns import read_split_keys, take_split_columns
from gnnbench.data.user.table import Table, to_numpy
from gnnbench.errors import InputError
from gnnbench.spec.base import TaskName

if TYPE_CHECKING:
    from gnnbench.data.smiles import Molecules

LONGEST = 2_000  # Finding a scaffold takes time in proportion to the cube of the atoms.
_NO_ELEMENT = 118  # This code follows those of the elements.
_APPLICABLE = {
    *("rules", "guess", "decimal", "smiles", "drop_invalid", "id", "label", "unlabelled", "positive"),
    *("split", "time", "group", "features", "categorical", "ignore"),
}


def check_molecule_options(options: ColumnOptions, *, has_edges: bool, has_nodes: bool, has_graphs: bool) -> None:
    """Refuse the tables and options that do not go with `smiles`, or that need it."""
    if options.smiles is None:
        if not has_edges:
            raise InputError("The graphs need their edges. Add --edges, or name a column of molecules with --smiles.")
        if options.drop_invalid:
            raise InputError("Without --smiles, --drop-invalid has no effect. Remove it.")
        return
    if has_edges or has_nodes or not has_graphs:
        raise InputError("With --smiles, give the table of molecules as --graphs, and neither --edges nor --nodes.")
    for key, field in ColumnOptions.model_fields.items():
        if key not in _APPLICABLE and getattr(options, key) != field.default:
            option = key.replace("edge_source", "source").replace("edge_target", "target").replace("_", "-")
            fix = "Name those columns in --features." if key == "graph_features" else "Remove it."
            raise InputError(f"With --smiles, --{option} has no effect. {fix}")


def read_molecules(table: Table, options: ColumnOptions, task: TaskName, regression: bool | None) -> Reading:
    """Only the columns that `features` names are features, since the others are often further measurements."""
    if task != "graph":
        raise InputError(f"Each molecule is a graph, so the task is graph, not {task}. Remove --task.")
    assert options.smiles is not None
    for choice in (*options.ignore, *options.categorical):
        table.require(choice)
    roles = Roles(table, options, by_number=True)
    smiles, id = roles.assign("SMILES", table.require(options.smiles)), roles.take("id", options.id)
    # To group by the SMILES is to keep the forms of a molecule together, and not its scaffold.
    by_molecule = options.group is not None and table.find(options.group) == smiles
    labels, split_columns = take_labels(roles), take_split_columns(roles, skip_group=by_molecule)
    targets = read_targets(roles, labels, regression)
    columns = FeatureColumns(roles, options.features or ())
    keys, times = read_split_keys(roles, split_columns, is_labelled(targets.y))

    molecules = _molecules(table, smiles, options.drop_invalid)
    graphs, rows = molecules.graphs, np.flatnonzero(molecules.valid)
    keys = molecules.split_keys | {name: values[rows] for name, values in keys.items()}
    assert graphs.edge_attr is not None
    atoms, bonds = (Encoded(codes, ("code",) * codes.shape[1], {}) for codes in (graphs.x, graphs.edge_attr))
    features = atoms.beside(columns.encoded(), rows[owners(graphs.node_ptr)])
    dataset = features.dataset(
        replace(graphs, x=features.x),
        {"invalid SMILES dropped": len(table) - len(rows)},
        bonds,
        y=targets.y[rows],
        class_names=targets.class_names,
        target_names=targets.target_names,
        given_folds=folds_from_masks([mask[:, rows] for mask in targets.masks], targets.y[rows]),
        feature_set=name_features({"atom code": len(atoms.kinds)} | columns.counts()),
        graph_names=to_numpy(table.text(smiles) if id is None else roles.ids(id))[rows],
        split_keys=keys | ({"group": keys["parent"]} if by_molecule else {}),
    )
    dataset = with_positive(dataset, options.positive if targets.y.ndim == 1 else None)
    return Reading(dataset, _settled(roles), (*roles.notes(), *_notes(table, molecules)), times)


def _molecules(table: Table, column: int, drop_invalid: bool) -> "Molecules":
    from gnnbench.data.smiles import read_smiles  # It needs RDKit, which is optional.

    smiles = table.text(column).to_pylist()
    lengths = np.array(list(map(len, smiles)))
    table.refuse(lengths > LONGEST, column, f"is longer than the limit of {LONGEST:,} characters. Remove the row.")
    check_size(table.name, len(smiles), "molecules")
    molecules = read_smiles(smiles)
    invalid = ~molecules.valid
    if invalid.mean() > 0.5:
        table.refuse(invalid, column, "is not a valid SMILES, and nor are most others. Check --smiles.")
    if not drop_invalid:
        problem = f"is not a valid SMILES ({invalid.sum():,} in all). Correct such rows, or pass --drop-invalid."
        table.refuse(invalid, column, problem)
    return molecules


def _notes(table: Table, molecules: "Molecules") -> list[str]:
    """Count the rows that a chemist may want to look at, and name the first of each kind."""
    rows, graphs = np.flatnonzero(molecules.valid), molecules.graphs
    firsts = np.unique(molecules.split_keys["parent"], return_index=True)[1]
    kinds = {
        "dropped, with no valid SMILES": np.flatnonzero(~molecules.valid),
        "kept, with an unusual valence": np.flatnonzero(molecules.unusual),
        "kept with all their fragments": rows[molecules.salts],
        "kept, with a wildcard atom": rows[np.unique(owners(graphs.node_ptr)[graphs.x[:, 0] == _NO_ELEMENT])],
        "kept, with no bond": rows[graphs.edge_counts == 0],
        "kept, as a repeat, salt or stereoisomer of an earlier row": np.delete(rows, firsts),
    }
    return [f"  {kind}: {len(ids):,}, first {table.locate(int(ids[0]))}" for kind, ids in kinds.items() if len(ids)]


def _settled(roles: Roles) -> dict[str, Any]:
    """Spell out what was guessed, as `settled_options` does for the tables of a graph."""
    if None in roles.references():
        return {}
    declared = [roles.table.reference(c) for c, role in roles.taken.items() if role == CATEGORICAL]
    return settled_labels(roles) | {
        "guess": False,
        "ignore": tuple(name for name in roles.options.ignore if not roles.uses(name)),
        "features": roles.references(NUMERIC, CATEGORICAL) or None,
        "categorical": tuple(dict.fromkeys([*roles.options.categorical, *declared])),
    }
