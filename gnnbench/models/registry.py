"""The built-in models. A new one is a file beside this, an entry here and a line in `spec/models.py`."""

from gnnbench.models import appnp, gae, gat, gatedgcn, gcn, gcnii, gin, labelprop, mlp, monet, neighbours, sage, sgc, wl
from gnnbench.models.base import Model

MODELS: dict[str, Model] = {
    model.name: model
    for model in (
        *(mlp.Mlp(), gcn.Gcn(), sage.Sage(), gat.Gat(), gat.GatV2(), gin.Gin(), sgc.Sgc(), appnp.Appnp()),
        *(gcnii.Gcnii(), gatedgcn.GatedGcn(), monet.MoNet(), gae.Gae(), gae.Vgae()),
        *(labelprop.LabelPropagation(), wl.WeisfeilerLehman()),
        *(neighbours.CommonNeighbours(), neighbours.AdamicAdar(), neighbours.ResourceAllocation()),
    )
}
