"""Turns SMILES into graphs with the atom and bond codes of OGB (Hu et al. 2020). Nothing here knows about labels."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gnnbench.data.cache import cached, file_digest
from gnnbench.data.dataset import Graphs
from gnnbench.data.edges import build_graphs
from gnnbench.digest import digest
from gnnbench.errors import MissingDataError

try:
    from rdkit import Chem, rdBase
    from rdkit.Chem.MolStandardize.rdMolStandardize import Uncharger
except ImportError:
    raise MissingDataError(
        "Reading SMILES needs RDKit. In your clone of gnnbench, run: pip install '.[chem]'"
    ) from None


def _named(kind: Any, names: str) -> list[int]:
    return [int(kind.names[name]) for name in names.split()]


# A code is the place of a property's value in its list. Any other value gets the code after the last.
_ATOM_CODES: dict[Any, Sequence[int]] = {
    Chem.Atom.GetAtomicNum: range(1, 119),
    Chem.Atom.GetChiralTag: _named(Chem.ChiralType, "CHI_UNSPECIFIED CHI_TETRAHEDRAL_CW CHI_TETRAHEDRAL_CCW CHI_OTHER"),
    Chem.Atom.GetTotalDegree: range(11),
    Chem.Atom.GetFormalCharge: range(-5, 6),
    Chem.Atom.GetTotalNumHs: range(9),
    Chem.Atom.GetNumRadicalElectrons: range(5),
    Chem.Atom.GetHybridization: _named(Chem.HybridizationType, "SP SP2 SP3 SP3D SP3D2"),
    Chem.Atom.GetIsAromatic: [False],
    Chem.Atom.IsInRing: [False],
}
_BOND_CODES: dict[Any, Sequence[int]] = {
    Chem.Bond.GetBondType: _named(Chem.BondType, "SINGLE DOUBLE TRIPLE AROMATIC"),
    Chem.Bond.GetStereo: _named(Chem.BondStereo, "STEREONONE STEREOZ STEREOE STEREOCIS STEREOTRANS"),
    Chem.Bond.GetIsConjugated: [False],
}
_BOND_ENDS = (Chem.Bond.GetBeginAtomIdx, Chem.Bond.GetEndAtomIdx)
_UNCHARGER = Uncharger()
# These are the usual counter-ions and solvents. RDKit's own lists each lack some of the large ones, such as triflate.
_PARTNERS = {
    "sulfate, nitrate, phosphate, perchlorate": "OS(=O)(=O)O O[N+](=O)[O-] OP(=O)(O)O OCl(=O)(=O)=O",
    "tetrafluoroborate, hexafluorophosphate": "F[B-](F)(F)F F[P-](F)(F)(F)(F)F",
    "mesylate, triflate, methyl sulfate": "CS(=O)(=O)O OS(=O)(=O)C(F)(F)F COS(=O)(=O)O",
    "besylate, tosylate, camsylate": "OS(=O)(=O)c1ccccc1 Cc1ccc(cc1)S(=O)(=O)O CC1(C)C2CCC1(CS(=O)(=O)O)C(=O)C2",
    "formate, acetate, trifluoroacetate, lactate": "OC=O CC(=O)O OC(=O)C(F)(F)F CC(O)C(=O)O",
    "oxalate, succinate, fumarate and maleate": "OC(=O)C(=O)O OC(=O)CCC(=O)O OC(=O)C=CC(=O)O",
    "malate, tartrate, citrate": "OC(=O)CC(O)C(=O)O OC(=O)C(O)C(O)C(=O)O OC(=O)CC(O)(CC(=O)O)C(=O)O",
    "gluconate, picrate": "OCC(O)C(O)C(O)C(O)C(=O)O Oc1c(cc(cc1[N+](=O)[O-])[N+](=O)[O-])[N+](=O)[O-]",
    "pamoate": "OC(=O)c1cc2ccccc2c(Cc2c(O)c(C(=O)O)cc3ccccc23)c1O",
    "meglumine, tromethamine, dicyclohexylamine": "CNCC(O)C(O)C(O)C(O)CO NC(CO)(CO)CO C1CCC(CC1)NC1CCCCC1",
    "methanol, ethanol, acetone, dimethyl sulfoxide": "CO CCO CC(C)=O CS(C)=O",
}


class Molecules(NamedTuple):
    """The first two arrays have a row for each SMILES, and all else has one for each valid SMILES."""

    valid: np.ndarray  # bool
    unusual: np.ndarray  # bool: whether an atom has more bonds than RDKit allows, as in some metal complexes
    graphs: Graphs
    salts: np.ndarray  # bool: whether the molecule has several fragments
    split_keys: dict[str, np.ndarray]  # as in `Dataset`


def read_smiles(smiles: Sequence[str]) -> Molecules:
    """The codes are fixed, so any SMILES that are read later get the same ones. The result is cached by content."""
    code = [file_digest(file) for file in (Path(__file__), Path(__file__).with_name("edges.py"))]
    return Molecules(**cached(digest(list(smiles), code, rdkit_version()), lambda: _read(smiles)._asdict()))


def rdkit_version() -> str:
    return rdBase.rdkitVersion


def _read(smiles: Sequence[str]) -> Molecules:
    valid, unusual = np.zeros((2, len(smiles)), bool)
    atoms, bonds = [np.zeros((0, len(_ATOM_CODES)), np.int32)], [np.zeros((0, 2 + len(_BOND_CODES)), np.int32)]
    node_ptr, salts, keys, bare_scaffolds = [0], [], [], dict[str, str]()
    with rdBase.BlockLogs():
        for row, text in enumerate(smiles):
            strict = _parse(text)
            if (mol := strict or _parse_any_valence(text)) is None:
                continue
            valid[row], unusual[row] = True, strict is None
            atoms.append(_properties(mol.GetAtomWithIdx, mol.GetNumAtoms(), [*_ATOM_CODES]))
            bonds.append(_properties(mol.GetBondWithIdx, mol.GetNumBonds(), [*_BOND_ENDS, *_BOND_CODES]))
            bonds[-1][:, :2] += node_ptr[-1]
            node_ptr.append(node_ptr[-1] + mol.GetNumAtoms())
            salts.append(len(Chem.GetMolFrags(mol)) > 1)
            keys.append(_keys(mol, salts[-1], bare_scaffolds))
    ends, of_bonds = np.hsplit(np.concatenate(bonds), [2])
    x, edge_attr = _codes(np.concatenate(atoms), _ATOM_CODES), _codes(of_bonds, _BOND_CODES)
    graphs, _ = build_graphs(x, ends.T, np.array(node_ptr), undirected=True, edge_attr=edge_attr)
    columns = zip(("scaffold", "parent", "parent scaffold"), np.array(keys, object).reshape(-1, 3).T, strict=True)
    split_keys = {name: np.unique(column, return_inverse=True)[1] for name, column in columns}
    return Molecules(valid, unusual, graphs, np.array(salts, bool), split_keys)


def _parse(text: str, sanitise: bool = True) -> Any:
    # By default RDKit would stop at a space or a foreign character, and return the part before it.
    options: Any = Chem.SmilesParserParams()
    options.parseName, options.sanitize, options.removeHs = False, sanitise, sanitise
    return Chem.MolFromSmiles(text, options) if text and text.isascii() and text.isprintable() else None


def _parse_any_valence(text: str) -> Any:
    """The RDKit that OGB used allowed more valences than today's, which refuses seven of HIV's molecules."""
    if (mol := _parse(text, sanitise=False)) is None:
        return None
    mol.UpdatePropertyCache(strict=False)
    mol = Chem.RemoveHs(mol, sanitize=False)
    if Chem.SanitizeMol(mol, Chem.SANITIZE_ALL ^ Chem.SANITIZE_PROPERTIES, catchErrors=True):
        return None
    Chem.AssignStereochemistry(mol, cleanIt=True)
    return mol


def _properties(item_at: Any, count: int, getters: Sequence[Any]) -> np.ndarray:
    """Return [atoms or bonds, properties]. Asking for them by number is much faster than RDKit's iterators."""
    items = list(map(item_at, range(count)))
    return np.array([list(map(getter, items)) for getter in getters], np.int32).T


def _codes(values: np.ndarray, lists: dict[Any, Sequence[int]]) -> np.ndarray:
    codes = np.empty(values.shape, np.float32)
    for column, listed in enumerate(lists.values()):
        distinct, places = np.unique(values[:, column], return_inverse=True)
        codes[:, column] = np.array([[*listed, value].index(value) for value in distinct.tolist()])[places]
    return codes


def _keys(mol: Any, is_salt: bool, bare_scaffolds: dict[str, str]) -> tuple[str, str, str]:
    """Return the Murcko scaffold as OGB takes it, the parent, and the parent's scaffold or, with no ring, the parent.

    The parent is the main fragment without its charges and stereochemistry, so a drug shares it with its salts.
    """
    core = _scaffold(mol)
    scaffold = Chem.MolToSmiles(core)
    if is_salt:
        fragments = map(_with_rings, Chem.GetMolFrags(mol, asMols=True, sanitizeFrags=False))
        main = max(fragments, key=_precedence)
        parent = _bare(main)
        return scaffold, parent, _bare(_scaffold(main)) or parent
    if scaffold not in bare_scaffolds:  # Writing SMILES takes most of the time, and scaffolds repeat.
        bare_scaffolds[scaffold] = _bare(core)
    parent = _bare(mol)
    return scaffold, parent, bare_scaffolds[scaffold] or parent


def _precedence(fragment: Any) -> tuple[bool, int, str]:
    """The largest fragment comes first, but counter-ions, solvents and lone atoms come after all others."""
    bare, atoms = _bare(fragment), fragment.GetNumHeavyAtoms()
    return atoms > 1 and bare not in _partners(), atoms, bare


@cache
def _partners() -> set[str]:
    return {_bare(_parse(text)) for listed in _PARTNERS.values() for text in listed.split()}


def _scaffold(mol: Any) -> Any:
    """This is RDKit's `GetScaffoldForMol`, without its check of valences."""
    return _with_rings(Chem.MurckoDecompose(mol))


def _with_rings(mol: Any) -> Any:
    mol.UpdatePropertyCache(strict=False)
    Chem.GetSymmSSSR(mol)
    return mol


def _bare(mol: Any) -> str:
    """Return the canonical SMILES without charges, isotopes, atom maps and stereochemistry."""
    if mol.GetNumHeavyAtoms() < mol.GetNumAtoms():  # Parsing keeps deuterium as an atom of its own.
        mol = _with_rings(Chem.RemoveAllHs(mol, sanitize=False))
    mol = _UNCHARGER.uncharge(mol)  # This is a copy.
    if ":" in (text := Chem.MolToSmiles(mol, isomericSmiles=False)):
        for atom in mol.GetAtoms():
            atom.SetAtomMapNum(0)
        return Chem.MolToSmiles(mol, isomericSmiles=False)
    return text
