# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The contenders in PyTorch: xgather.torch, and TorchRec on Gloo.

Ranks are forks of this process, so they share one import of PyTorch and one copy of the tables.
"""

import ctypes
import functools
import json
import logging
import multiprocessing
import os
import signal
import subprocess
import time
import warnings
from pathlib import Path
from typing import Any, Callable, NamedTuple
from unittest import mock

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

import binding  # noqa: F401
import planner
from contenders import Figures, Setting, figures_of, plan_file
from harness import ON_BRIDGE, on_tuned_tcp, progress
from oracle import Array
from programs import Failed
from ranks import run_ranks
from workloads import LEARNING_RATE, Inputs

import xgather
import xgather.torch

DENSE_FEATURES, DENSE_LAYERS, OVER_LAYERS = 13, [64, 128], [64, 1]
MODEL_TABLE_RATE = 256  # so high that a wrong update of a table shows in the losses
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # of malloc.h
TORCHREC_PLANS = 2  # of ours, beside its own planner's
# The losses of the first whole model that ran on some inputs. All later ones must have the same.
LOSSES: dict[Inputs, Array] = {}

Batch = list[tuple[Tensor, Tensor]]  # each table's ids and offsets


class Tables(NamedTuple):
    prepare: Callable[[Batch], Any]  # what a data loader does, before the clock starts
    look_up: Callable[[Any], list[Tensor]]
    optimiser: torch.optim.Optimizer | None


@functools.lru_cache(maxsize=1)
def cells_of(inputs: Inputs) -> list[Array]:
    return [inputs.cells(table) for table in range(len(inputs.rows))]


def xgather_tables(inputs: Inputs, plan: str, rate: float) -> Tables:
    training = inputs.workload.training
    bags = xgather.torch.EmbeddingBagCollection({
        str(table): nn.EmbeddingBag.from_pretrained(
            torch.from_numpy(cells), freeze=not training, mode="sum", include_last_offset=True)
        for table, cells in enumerate(cells_of(inputs))})
    xgather.torch.shard(bags, batch=inputs.workload.batch, bag_length={
        name: len(ids) / (len(offsets) - 1)
        for name, (ids, offsets) in zip(bags, inputs.bags(0, 0))})
    return Tables(lambda batch: dict(zip(bags, batch)), lambda batch: list(bags(batch).values()),
                  xgather.torch.SGD(bags, lr=rate) if training else None)


def sharding_plan(bags: nn.Module, sharder: Any, inputs: Inputs, owners: list[list[int]]) -> Any:
    """Each table has the owners of its column slices, or none if it is copied."""
    from torchrec.distributed import planner as theirs, sharding_plan as plans, types
    hosts = inputs.workload.hosts
    if not owners:
        lengths = (len(ids) / (len(offsets) - 1) for ids, offsets in inputs.bags(0, 0))
        return theirs.EmbeddingShardingPlanner(
            theirs.Topology(hosts, "cpu", local_world_size=1), inputs.workload.batch,
            constraints={str(table): theirs.ParameterConstraints(pooling_factors=[length])
                         for table, length in enumerate(lengths)}).plan(bags, [sharder])
    return types.ShardingPlan({"": plans.construct_module_sharding_plan(bags, {
        str(table): plans.column_wise(some, compute_kernel="fused") if len(some) > 1 else
        plans.table_wise(some[0], compute_kernel="fused") if some else plans.data_parallel()
        for table, some in enumerate(owners)}, sharder, 1, hosts, "cpu")})


def torchrec_tables(inputs: Inputs, plan: str, rate: float) -> Tables:
    import torchrec
    from torchrec.distributed import DistributedModelParallel, comm_ops
    from torchrec.distributed.embeddingbag import EmbeddingBagCollectionSharder

    names = [str(table) for table in range(len(inputs.rows))]
    bags = torchrec.EmbeddingBagCollection([
        torchrec.EmbeddingBagConfig(rows, inputs.workload.dim, name, feature_names=[name],
                                    init_fn=lambda weight: weight)
        for name, rows in zip(names, inputs.rows)], device=torch.device("meta"))
    # The fused optimiser is exact SGD by default.
    sharder = EmbeddingBagCollectionSharder(fused_params={"learning_rate": rate})
    sharding = sharding_plan(bags, sharder, inputs, json.loads(plan))
    copied = [name for name in names if sharding.plan[""][name].sharding_type == "data_parallel"]
    # The other contenders sum the ranks' gradients, and don't average them.
    comm_ops.set_gradient_division(False)
    # Every rank fills in its own copies below. Sending them over slow links would take minutes.
    setattr(nn.parallel.distributed, "_sync_module_states", lambda *arguments, **options: None)
    with mock.patch.object(dist, "broadcast"):
        model = DistributedModelParallel(bags, device=torch.device("cpu"), plan=sharding,
                                         sharders=[sharder], init_data_parallel=False,
                                         init_parameters=False)
    state = model.state_dict()
    for name, cells in zip(names, map(torch.from_numpy, cells_of(inputs))):
        weight = state[f"embedding_bags.{name}.weight"]
        if name in copied:
            weight.copy_(cells)
        for shard in [] if name in copied else weight.local_shards():
            shard.tensor.copy_(cells[:, shard.metadata.shard_offsets[1]:][:, :shard.tensor.size(1)])

    def prepare(batch: Batch) -> Any:
        return torchrec.KeyedJaggedTensor.from_lengths_sync(
            names, torch.cat([ids for ids, _ in batch]),
            torch.cat([offsets.diff() for _, offsets in batch]))

    def look_up(batch: Any) -> list[Tensor]:
        pooled = model(batch).wait().to_dict()
        return [pooled[name] for name in names]

    weights = [weight for name, weight in model.named_parameters() if name.split(".")[-2] in copied]
    return Tables(prepare, look_up,
                  torch.optim.SGD(weights, lr=rate * inputs.workload.hosts) if weights else None)


class DenseLayers(nn.Module):
    """The rest of TorchRec's DLRM. Its layers are small, so that the tables still matter."""

    def __init__(self, tables: int, dim: int) -> None:
        from torchrec.models import dlrm
        super().__init__()
        torch.manual_seed(1)
        self.bottom = dlrm.DenseArch(DENSE_FEATURES, DENSE_LAYERS)
        self.interaction = dlrm.InteractionArch(tables)
        self.top = dlrm.OverArch(dim + tables * (tables + 1) // 2, OVER_LAYERS)

    def forward(self, features: Tensor, pooled: list[Tensor]) -> Tensor:
        logits = self.top(self.interaction(self.bottom(features), torch.stack(pooled, 1) / 4))
        clicks = (features[:, :1] > 0).float()
        return nn.functional.binary_cross_entropy_with_logits(logits, clicks)


def stepper(inputs: Inputs, tables: Tables, whole_model: bool) -> Callable[[Any], list[Tensor]]:
    """A step returns its sums, or for a whole model its loss."""
    workload, rank = inputs.workload, int(os.environ["RANK"])
    gradient = torch.from_numpy(inputs.gradient(rank)).split(workload.dim, 1)
    optimisers = [tables.optimiser] if tables.optimiser else []
    if whole_model:
        dense = nn.parallel.DistributedDataParallel(DenseLayers(len(inputs.rows), workload.dim))
        optimisers.append(torch.optim.SGD(dense.parameters(), lr=LEARNING_RATE))

    def train(batch: Any) -> list[Tensor]:
        results = tables.look_up(batch)
        if whole_model:
            results = [dense(gradient[0][:, :DENSE_FEATURES], results)]
            results[0].backward()
        else:
            torch.autograd.backward(results, [part[:len(results[0])] for part in gradient])
        for optimiser in optimisers:
            optimiser.step()
            optimiser.zero_grad()
        return [result.detach() for result in results]

    return train if workload.training else torch.no_grad()(tables.look_up)


def touch_heap(size: int) -> None:
    """Every output is kept for the check, so each would otherwise be new to the process.

    A real program reuses the last step's memory, and the contenders in C touch theirs beforehand.
    """
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_MAX, 0)
    libc.mallopt(M_TRIM_THRESHOLD, -1)
    torch.ones(size, dtype=torch.uint8)


def take_part(contender: str, inputs: Inputs, plan: str, barrier: Any, times: Array,
              results: Array) -> None:
    rank, whole_model = int(os.environ["RANK"]), contender.endswith("-model")
    if contender != "torch":
        subprocess.run(list(map(str, on_tuned_tcp("true"))), check=True)
        os.environ.update(GLOO_SOCKET_IFNAME="eth0", LOCAL_WORLD_SIZE="1")
        dist.init_process_group("gloo", "file:///run/xgather/gloo", rank=rank,
                                world_size=inputs.workload.hosts)
    job = None if contender.startswith("torchrec") else xgather.join()
    rate = MODEL_TABLE_RATE if whole_model else LEARNING_RATE
    tables = (xgather_tables if job else torchrec_tables)(inputs, plan, rate)
    step = stepper(inputs, tables, whole_model)
    batches = [tables.prepare([(torch.from_numpy(ids), torch.from_numpy(offsets))
                               for ids, offsets in inputs.bags(number, rank)])
               for number in range(len(inputs.entries))]
    outputs = [step(batch) for batch in batches[:inputs.warm_steps]]
    if not whole_model:
        touch_heap(results.nbytes // inputs.workload.hosts)
    barrier.wait()
    times[rank, 0] = time.monotonic()
    outputs += [step(batch) for batch in batches[inputs.warm_steps:][:inputs.timed_steps]]
    times[rank, 1] = time.monotonic()
    barrier.wait()
    if whole_model:
        results[rank] = [float(loss) for loss, in outputs]
    else:
        outputs += map(torch.no_grad()(tables.look_up), batches[len(outputs):])
        for sums, (count, first, _) in zip(outputs, inputs.entries[:, rank, 0]):
            results[first:first + count] = torch.cat(sums, 1)
    barrier.wait()
    if job:
        job.leave()


def run_plan(contender: str, setting: Setting, inputs: Inputs, plan: str) -> Figures:
    def shared(name: str, kind: type, shape: tuple[int, int]) -> Array:
        return np.memmap(setting.scratch / name, kind, "w+", shape=shape)

    def rank() -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        try:
            take_part(contender, inputs, plan, barrier, times, results)
        except BaseException:
            barrier.abort()
            raise
        finally:
            # A fork runs no exit handlers, so LLVM's OpenMP would leave this behind.
            Path(f"/dev/shm/__KMP_REGISTERED_LIB_{os.getpid()}_{os.getuid()}").unlink(True)

    hosts, whole_model = inputs.workload.hosts, contender.endswith("-model")
    barrier = multiprocessing.get_context("fork").Barrier(hosts)
    times = shared("times", np.float64, (hosts, 2))
    results = shared("results", np.float32, (hosts, inputs.warm_steps + inputs.timed_steps)
                     if whole_model else inputs.sums_shape)
    cells_of(inputs)
    run_ranks(hosts, [*setting.regime.options, *ON_BRIDGE * contender.startswith("torchrec")], rank,
              reported=False)
    if not whole_model:
        inputs.check(contender, results)
    elif not np.allclose(results, LOSSES.setdefault(inputs, np.array(results)), 1e-5, 0):
        raise Failed(f"{contender}: the losses are {results[0]}, not {LOSSES[inputs][0]}")
    return figures_of([{"start": start, "end": end, "retries": 0, "cpu": [None]}
                       for start, end in times], inputs.timed_bags)


def best_torchrec_plan(setting: Setting, inputs: Inputs) -> str:
    path = plan_file("torchrec", setting.regime, inputs)
    if not path.exists():
        plans = {"its own planner's": "[]"}
        for plan in planner.plans(inputs, for_torchrec=True)[:TORCHREC_PLANS]:
            plans[plan.summary()] = json.dumps([layout.owners for layout in plan.layouts])
        rates = {name: run_plan("torchrec", setting, inputs, plan)["rate"]
                 for name, plan in plans.items()}
        progress("\n".join(f"  TorchRec, {name}: {rate:,.0f}" for name, rate in rates.items()))
        path.write_text(plans[max(rates, key=rates.__getitem__)])
    return path.read_text()


def run_once(contender: str, setting: Setting, inputs: Inputs) -> Figures:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    if contender != "torch":
        import torchrec.distributed  # noqa: F401
        import torchrec.models.dlrm  # noqa: F401
    plan = best_torchrec_plan(setting, inputs) if contender.startswith("torchrec") else ""
    return run_plan(contender, setting, inputs, plan)
