"""Scores node pairs from an encoder's embeddings."""

from typing import Any

from torch import Tensor, nn

from gnnbench.ops.graph import take
from gnnbench.ops.pattern import Index


class LinkPredictor(nn.Module):
    def __init__(self, encoder: nn.Module, mlp_width: int | None = None) -> None:
        """Decodes the product of both embeddings by an MLP, or with no `mlp_width` by its sum: the inner product."""
        super().__init__()
        self.encoder, self.decoder = encoder, None
        if mlp_width:
            self.decoder = nn.Sequential(nn.Linear(mlp_width, mlp_width), nn.ReLU(), nn.Linear(mlp_width, 1))

    def forward(self, pairs: Index, **inputs: Any) -> Tensor | tuple[Tensor, Tensor]:
        """The scores, with the encoder's addition to the loss if it has one."""
        encoded = self.encoder(**inputs)
        if isinstance(encoded, tuple):
            return self.decode(encoded[0], pairs), encoded[1]
        return self.decode(encoded, pairs)

    def decode(self, embeddings: Tensor, pairs: Index) -> Tensor:
        sources, targets = take(pairs, embeddings).chunk(2)
        product = sources * targets
        return product.sum(1) if self.decoder is None else self.decoder(product).squeeze(1)
