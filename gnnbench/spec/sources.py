"""The table of data sources, which the `source` key of a benchmark file chooses from."""

from typing import Literal

from gnnbench.spec.base import TASKS, Frozen, TaskName

# A source is a plug-in: one class with its options, its raw files and its reader. It is imported only when a benchmark
# names it, so that listing and reporting load no reader. Its module must not import `spec.benchmark`, which loads it.
SOURCES = {
    "planetoid": "gnnbench.data.sources.planetoid:Planetoid",
    "tu": "gnnbench.data.sources.tu:TuCollection",
    "digits": "gnnbench.data.sources.digits:Digits",
    "mnist": "gnnbench.data.sources.mnist:Mnist",
    "mnist-superpixels": "gnnbench.data.sources.mnist_superpixels:MnistSuperpixels",
    "moleculenet": "gnnbench.data.sources.moleculenet:MoleculeNet",
    "heterophilous": "gnnbench.data.sources.heterophilous:Heterophilous",
    "amazon-photo": "gnnbench.data.sources.amazon:AmazonPhoto",
    "imdb-movies": "gnnbench.data.sources.imdb_movies:ImdbMovies",
    "ogb": "gnnbench.data.sources.ogb:Ogb",
    "ogb-folder": "gnnbench.data.user.ogb_folder:OgbFolder",
    "tu-folder": "gnnbench.data.user.tu_folder:TuFolder",
    "npz": "gnnbench.data.user.npz:NpzFile",
    "tables": "gnnbench.data.user.table_files:TableFiles",
    "memory": "gnnbench.data.user.base:PythonSource",
}


class Source(Frozen):
    """The `data` of a benchmark file. The fields of a subclass are that source's options."""

    source: str

    def tasks(self) -> tuple[TaskName, ...]:
        """Return the tasks that this data can serve."""
        return TASKS

    def published_protocol(self) -> str | None:
        """Return the `kind` of the protocol whose folds a paper published for this data, if there is one."""
        return None


class Rules(Frozen):
    """The edition of the rules by which a user's data is read."""

    # Rules 1 are those of gnnbench 0.1.0, which asked fewer questions. They serve only to rebuild its results.
    rules: Literal[1, 2] = 2

    @property
    def legacy(self) -> bool:
        return self.rules == 1


def follows_todays_rules(source: Source) -> bool:
    """Return whether a source holds a user's data, and is not being read as an earlier gnnbench read it."""
    return isinstance(source, Rules) and not source.legacy
