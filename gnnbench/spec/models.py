"""The table of built-in models. It names their classes as text, so that `gnnbench list` need not import torch."""

from typing import NamedTuple

from gnnbench.spec.benchmark import TaskName

ALL_TASKS: tuple[TaskName, ...] = ("node", "graph", "link")


class BuiltIn(NamedTuple):
    reference: str  # This is "module:Class", within `gnnbench.models`.
    tasks: tuple[TaskName, ...]
    summary: str


BUILT_IN = {
    "mlp": BuiltIn("mlp:Mlp", ALL_TASKS, "Control: sees no edges"),
    "gcn": BuiltIn("gcn:Gcn", ALL_TASKS, "Kipf and Welling 2017"),
    "sage": BuiltIn("sage:Sage", ALL_TASKS, "GraphSAGE, Hamilton et al. 2017"),
    "gat": BuiltIn("gat:Gat", ALL_TASKS, "Veličković et al. 2018"),
    "gatv2": BuiltIn("gat:GatV2", ALL_TASKS, "Brody et al. 2022"),
    "gin": BuiltIn("gin:Gin", ALL_TASKS, "Xu et al. 2019"),
    "sgc": BuiltIn("sgc:Sgc", ("node", "link"), "Wu et al. 2019"),
    "appnp": BuiltIn("appnp:Appnp", ("node", "link"), "Gasteiger et al. 2019"),
    "gcnii": BuiltIn("gcnii:Gcnii", ALL_TASKS, "Chen et al. 2020"),
    "gatedgcn": BuiltIn("gatedgcn:GatedGcn", ALL_TASKS, "Bresson and Laurent 2017; uses edge features"),
    "monet": BuiltIn("monet:MoNet", ALL_TASKS, "Monti et al. 2017; uses edge features"),
    "gine": BuiltIn("gine:Gine", ("graph",), "Hu et al. 2020; uses edge features"),
    "gps": BuiltIn("gps:Gps", ("graph",), "Rampášek et al. 2022; attention and random-walk encodings"),
    "rgcn": BuiltIn("rgcn:Rgcn", ALL_TASKS, "Schlichtkrull et al. 2018; needs types of edges or nodes"),
    "ncn": BuiltIn("ncn:Ncn", ("link",), "Neural Common Neighbour, Wang et al. 2024"),
    "gae": BuiltIn("gae:Gae", ("link",), "Graph auto-encoder, Kipf and Welling 2016"),
    "vgae": BuiltIn("gae:Vgae", ("link",), "Its variational form"),
    "grand": BuiltIn("grand:Grand", ("node",), "Feng et al. 2020"),
    "cs": BuiltIn("cs:CorrectAndSmooth", ("node",), "Correct and Smooth, Huang et al. 2021"),
    "gbt": BuiltIn("gbt:BoostedTrees", ALL_TASKS, "Control: boosted trees on features and their aggregates"),
    "labelprop": BuiltIn("labelprop:LabelPropagation", ("node",), "Control: label propagation, sees no features"),
    "wl": BuiltIn("wl:WeisfeilerLehman", ("graph",), "Control: Weisfeiler-Lehman kernel with an SVM"),
    "cn": BuiltIn("neighbours:CommonNeighbours", ("link",), "Control: common neighbours"),
    "aa": BuiltIn("neighbours:AdamicAdar", ("link",), "Control: Adamic-Adar"),
    "ra": BuiltIn("neighbours:ResourceAllocation", ("link",), "Control: resource allocation"),
}
