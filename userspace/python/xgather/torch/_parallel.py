# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Makes PyTorch's DistributedDataParallel, Join and optimisers aware of sharded tables.

PyTorch gives a parameter no way to tell them anything, so install() wraps four of their methods.
The wrappers change nothing for a model that has no sharded table.
"""

# DistributedDataParallel reads the hook's annotations, so they must not be postponed.

import functools
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable, Optional

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.algorithms.join import Join
from torch.nn.parallel import DistributedDataParallel

from .._collectives import allreduce
from .._job import Job, default_job
from . import _uneven
from ._devices import as_array
from ._loads import loads_of
from ._optimisers import TableOptimiser, take_from_dense_optimisers
from ._weight import Weight

# One thread, so that every rank sends its buckets in the same order.
_reducer = ThreadPoolExecutor(1, "xgather-allreduce")


def allreduce_hook(job: Optional[Job], bucket: dist.GradBucket) -> torch.futures.Future[Tensor]:
    """For register_comm_hook(job, allreduce_hook): averages the buckets through the switch."""
    job, buffer = job or default_job(), bucket.buffer()
    if buffer.dtype == torch.float64 or _uneven.is_active(job):
        work = dist.all_reduce(buffer.div_(job.world_size), async_op=True)
        return work.get_future().then(lambda done: done.value()[0])  # type: ignore[no-any-return]
    cells = as_array("the bucket", buffer.float().div_(job.world_size))
    sums: Any = torch.futures.Future(devices=[buffer.device] if buffer.is_cuda else None)

    def reduce(job: Job) -> None:
        try:
            sums.set_result(buffer.copy_(torch.from_numpy(allreduce(job, cells, out=cells))))
        except Exception as error:
            sums.set_exception(error)

    _reducer.submit(reduce, job)
    # Only a callback turns the exception into one that the backward pass raises.
    return sums.then(lambda done: done.value())  # type: ignore[no-any-return]


def _wrap(kind: type, name: str, wrapper: Callable[..., Any]) -> None:
    original = getattr(kind, name)
    setattr(kind, name, functools.wraps(original)(
        lambda *arguments, **options: wrapper(original, *arguments, **options)))


def _make_ddp(original: Any, ddp: Any, module: nn.Module, *arguments: Any, **options: Any) -> None:
    """A table is no replica, so it is neither broadcast nor all-reduced."""
    places = [(prefix, owner, name, weight)
              for prefix, owner in module.named_modules(remove_duplicate=False)
              for name, weight in owner._parameters.items() if isinstance(weight, Weight)]
    for _, owner, name, _ in places:
        owner._parameters[name] = None
    try:
        original(ddp, module, *arguments, **options)
    finally:
        for _, owner, name, weight in places:
            owner._parameters[name] = weight
    if not places:
        return
    # PyTorch spells the name of the root's own parameter in two ways.
    ddp.parameters_to_ignore = {*ddp.parameters_to_ignore, *(
        spelling for prefix, _, name, _ in places
        for spelling in (f"{prefix}.{name}", f"{prefix}.{name}".lstrip(".")))}
    for job in dict.fromkeys(weight.store.job for *_, weight in places):
        if job.world_size == ddp.process_group.size():
            # This takes in any rows that one rank has loaded alone.
            job.barrier()
    for *_, weight in places:
        weight.store.under_ddp = True


def _add_group(original: Any, optimiser: Any, *arguments: Any, **options: Any) -> None:
    original(optimiser, *arguments, **options)
    if not isinstance(optimiser, TableOptimiser):
        for weight in list(optimiser.param_groups[-1]["params"]):
            if isinstance(weight, Weight):
                weight.store.dense_optimisers.add(optimiser)
                if weight.store.optimiser:
                    take_from_dense_optimisers(weight)


def _jobs_in(join: Any) -> list[Job]:
    if not join._enable or join._throw_on_early_termination:
        return []
    weights = [weight for joinable in join._joinables for weight in (
        joinable.parameters() if isinstance(joinable, nn.Module) else
        joinable.weights() if isinstance(joinable, TableOptimiser) else [])]
    return list(dict.fromkeys(each.store.job for each in weights if isinstance(each, Weight)))


def _enter_join(original: Any, join: Any) -> Any:
    for job in _jobs_in(join):
        _uneven.enter(job, all(getattr(joinable, "_divide_by_initial_world_size", True)
                               for joinable in join._joinables))
    return original(join)


def _exit_join(original: Any, join: Any, kind: Any, *details: Any) -> Any:
    jobs = _jobs_in(join)
    try:
        shadows = [] if kind else [_uneven.Shadow(job, loads_of(job).stores) for job in jobs]
        result = original(join, kind, *details)
        for shadow in shadows:
            shadow.join()
        return result
    finally:
        for job in jobs:
            _uneven.leave(job)


def install() -> None:
    _wrap(DistributedDataParallel, "__init__", _make_ddp)
    _wrap(torch.optim.Optimizer, "add_param_group", _add_group)
    _wrap(Join, "__enter__", _enter_join)
    _wrap(Join, "__exit__", _exit_join)
