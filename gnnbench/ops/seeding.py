import random

import numpy as np
import torch


def seed_everything(seed: int) -> None:
    """Seed all of the host's global generators, since a user's model may draw from any of them."""
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
