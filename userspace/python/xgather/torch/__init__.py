# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""torch.nn.EmbeddingBag, with its table sharded over the ranks of a job, and its optimisers."""

from ._files import load, save
from ._modules import EmbeddingBag, EmbeddingBagCollection
from ._optimisers import SGD, RowwiseAdagrad

__all__ = ["EmbeddingBag", "EmbeddingBagCollection", "RowwiseAdagrad", "SGD", "load", "save"]
