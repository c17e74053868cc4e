import torch
from torch import nn
from torch_geometric.nn import GCNConv

from gnnbench.checking import check


class Embedded(nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.types, self.conv = nn.Embedding(5, 8), GCNConv(8, out_channels)

    def forward(self, x, edge_index):
        return self.conv(torch.tanh(self.types(x[:, 0])), edge_index)


def test_a_model_that_embeds_codes_is_checked_on_codes():
    findings = check(Embedded, {}, ["node"])
    assert "problem" not in {finding.level for finding in findings}
    assert "only on integer codes" in findings[0].text and findings[-1].text.startswith("packed")
