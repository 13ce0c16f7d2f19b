# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""PyTorch's embedding modules, with their tables sharded over a job's ranks, and optimisers."""

from . import _parallel
from ._convert import estimate, shard, unshard
from ._files import load, save
from ._modules import Embedding, EmbeddingBag, EmbeddingBagCollection, Pending
from ._optimisers import SGD, Adagrad, Adam, RowwiseAdagrad
from ._parallel import allreduce_hook

__all__ = ["Adagrad", "Adam", "Embedding", "EmbeddingBag", "EmbeddingBagCollection", "Pending",
           "RowwiseAdagrad", "SGD", "allreduce_hook", "estimate", "load", "save", "shard",
           "unshard"]

_parallel.install()
