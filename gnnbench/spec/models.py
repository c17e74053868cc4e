"""The built-in models in a line each, for `gnnbench list`, which must not wait for torch."""

SUMMARIES = {
    "mlp": ("node, graph, link", "Control: sees no edges"),
    "gcn": ("node, graph, link", "Kipf and Welling 2017"),
    "sage": ("node, graph, link", "GraphSAGE, Hamilton et al. 2017"),
    "gat": ("node, graph, link", "Veličković et al. 2018"),
    "gatv2": ("node, graph, link", "Brody et al. 2022"),
    "gin": ("node, graph, link", "Xu et al. 2019"),
    "sgc": ("node, link", "Wu et al. 2019"),
    "appnp": ("node, link", "Gasteiger et al. 2019"),
    "gcnii": ("node, graph, link", "Chen et al. 2020"),
    "gatedgcn": ("node, graph, link", "Bresson and Laurent 2017; uses edge features"),
    "monet": ("node, graph, link", "Monti et al. 2017; uses edge features"),
    "gae": ("link", "Graph auto-encoder, Kipf and Welling 2016"),
    "vgae": ("link", "Its variational form"),
    "labelprop": ("node", "Control: label propagation, sees no features"),
    "wl": ("graph", "Control: Weisfeiler-Lehman kernel with an SVM"),
    "cn": ("link", "Control: common neighbours"),
    "aa": ("link", "Control: Adamic-Adar"),
    "ra": ("link", "Control: resource allocation"),
}
