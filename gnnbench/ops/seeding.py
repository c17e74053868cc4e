import random

import numpy as np
import torch


def seed_everything(seed: int) -> None:
    """The host's global generators, any of which a user's model may draw from."""
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
