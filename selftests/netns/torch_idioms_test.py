#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Ordinary PyTorch code must do to a sharded model what it does to a plain one.

Every rank draws every rank's batch from one seed, so each can also train the plain model.
"""

import copy
import io
import itertools
import time
import warnings

import torch
import torch.distributed as dist
from torch import nn, tensor
from torch.distributed.algorithms.join import Join
from torch.nn.parallel import DistributedDataParallel
from torch.optim import lr_scheduler

import ktap
from binding import raises
from ranks import run_ranks
from torch_checks import close, run_checks

import xgather
import xgather.torch as xt

CURRENT = int(torch.__version__.split(".")[0]) >= 2


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.bag = nn.EmbeddingBag(40, 6, padding_idx=3)
        self.rows = nn.Embedding(25, 4, padding_idx=0)
        self.top = nn.Linear(10, 1)

    def forward(self, ids):
        return self.top(torch.cat([self.bag(ids), self.rows(ids % 25).sum(1)], 1)).square().mean()


# Each model gets the next of these, so that the checks meet all of them.
LAYOUTS = itertools.cycle([None, xgather.Layout(), xgather.Layout(column_groups=2),
                           xgather.Layout(copied=True), xgather.Layout([1])])


def models():
    plain = Model()
    return xt.shard(copy.deepcopy(plain), layout=next(LAYOUTS)), plain


def same(ours, plain, note=None):
    for (name, got), expected in zip(ours.state_dict().items(), plain.state_dict().values(),
                                     strict=True):
        close(got, expected, (note, name))


def backward(ours, plain, scale=lambda loss: loss, busy=None):
    """One pass on each rank, or on those that are busy. The plain model gets their mean."""
    ranks = dist.get_world_size()
    batches = torch.randint(40, (ranks, 5, 3))
    busy = range(ranks) if busy is None else busy
    (sum(plain(batches[rank]) for rank in busy) / ranks).backward()
    if dist.get_rank() in busy:
        scale(ours(batches[dist.get_rank()])).backward()


def step(*optimisers):
    for optimiser in optimisers:
        optimiser.step()
        optimiser.zero_grad()


def replicated(rate=0.1):
    ours, plain = models()
    ours = DistributedDataParallel(ours)
    return ours, plain, [torch.optim.SGD(ours.parameters(), rate), xt.SGD(ours, rate, average=True),
                         torch.optim.SGD(plain.parameters(), rate)]


def check_dense_optimisers_leave_a_table_to_its_own():
    for kind in torch.optim.SGD, torch.optim.Adagrad, torch.optim.AdamW:
        for dense_first in True, False:
            ours, plain = models()
            ours = DistributedDataParallel(ours)
            dense = kind(ours.parameters(), lr=0.1) if dense_first else None
            tables = xt.SGD(ours, lr=0.1 / dist.get_world_size())
            dense = dense or kind(ours.parameters(), lr=0.1)
            theirs = [kind(plain.top.parameters(), lr=0.1),
                      torch.optim.SGD([plain.bag.weight, plain.rows.weight], lr=0.1)]
            dense.load_state_dict(copy.deepcopy(theirs[0].state_dict()))
            for _ in range(2):
                backward(ours, plain)
                step(dense, tables, *theirs)
            same(ours, plain, kind)


def check_pytorchs_own_sgd_trains_a_table():
    for options in {}, {"momentum": 0.9}, {"foreach": True}:
        ours, plain = models()
        ours = DistributedDataParallel(ours)
        optimisers = [torch.optim.SGD(model.parameters(), 0.1, **options)
                      for model in (ours, plain)]
        for _ in range(3):
            backward(ours, plain)
            step(*optimisers)
        same(ours, plain, options)
    backward(ours, plain)
    for optimiser in (torch.optim.Adam(ours.parameters()), torch.optim.Adagrad(ours.parameters()),
                      torch.optim.SGD(ours.parameters(), 1, weight_decay=1)):
        with raises(NotImplementedError, "xgather.torch.SGD"):
            optimiser.step()


def check_dropping_gradients_and_freezing():
    ours, plain, optimisers = replicated()
    for to_none in True, False:
        backward(ours, plain, lambda loss: loss * float("nan"))
        for model in ours, plain:
            model.zero_grad(to_none)
        backward(ours, plain)
        step(*optimisers)
    for model in ours.module, plain:
        for parameter in model.bag.parameters():
            parameter.requires_grad = False
    backward(ours, plain)
    step(*optimisers)
    same(ours, plain)
    ours.requires_grad_(False)
    assert ours.module.rows.frozen and not ours.module(tensor([[1]])).requires_grad


def check_clipping():
    ours, plain, optimisers = replicated()
    utils = nn.utils
    for clip in (lambda model: utils.clip_grad_norm_(model.parameters(), 0.1),
                 lambda model: utils.clip_grad_norm_(model.parameters(), 0.1, 1),
                 lambda model: utils.clip_grad_norm_(model.parameters(), 0.1, float("inf")),
                 lambda model: utils.clip_grad_value_(model.parameters(), 0.01) or tensor(0.)):
        backward(ours, plain)
        backward(ours, plain)
        close(ours.module.bag.weight.grad.to_dense(), plain.bag.weight.grad)
        close(ours.module.bag.weight.grad.norm(), plain.bag.weight.grad.norm())
        close(clip(ours), clip(plain))
        step(*optimisers)
        same(ours, plain)


def check_the_gradient_of_each_mode():
    for mode in "sum", "mean", "max":
        plain = nn.EmbeddingBag(9, 5, mode=mode, padding_idx=2)
        ours = xt.shard(copy.deepcopy(plain))
        call = (tensor([4, 2, 4, 2, 8, 0, 1, 4]), tensor([0, 0, 3, 4]),
                torch.rand(8) if mode == "sum" else None)
        gradient = torch.randn(4, 5)
        for module in ours, plain:
            module(*call).backward(gradient)
        close(ours.weight.grad.to_dense(), plain.weight.grad * dist.get_world_size(), mode)


def check_many_passes_between_steps():
    ours, plain, optimisers = replicated(0.001)
    for _ in range(70):
        backward(ours, plain)
    assert len(ours.module.bag.weight.grad.pieces) < 10
    step(*optimisers)
    same(ours, plain)


def check_initialising():
    def init(module):
        if isinstance(module, nn.EmbeddingBag):
            nn.init.xavier_uniform_(module.weight)
            module.weight.data[module.padding_idx].zero_()
            module.weight.data[5:9] *= tensor([1, 2, 3, 4, 5, 6])
            module.weight.data[:, 2] = 7
            module.weight.data[tensor([1, 20])] = 2
        elif isinstance(module, nn.Embedding):
            nn.init.trunc_normal_(module.weight, std=0.1)

    ours, plain = models()
    for change in (lambda model: model.apply(init),
                   lambda model: nn.init.orthogonal_(model.bag.weight),
                   lambda model: nn.init.constant_(model.bag.weight, 3),
                   lambda model: setattr(model.rows.weight, "data", torch.rand(25, 4))):
        for model in ours, plain:
            torch.manual_seed(3)
            change(model)
        same(ours, plain)
    weight = ours.rows.weight
    assert isinstance(weight, nn.Parameter) and weight.shape == (25, 4)
    for index in 3, slice(2, 9), tensor([-1, 4]), (slice(None), 1):
        assert weight[index].tolist() == plain.rows.weight[index].tolist()


def check_a_weight_used_as_a_whole():
    plain = nn.ModuleList([nn.Embedding(9, 4), nn.Linear(4, 9), nn.Embedding(9, 4)])
    plain[1].weight = plain[2].weight = plain[0].weight
    ours = xt.shard(copy.deepcopy(plain))
    for model, kind in (ours, lambda _: xt.SGD(ours, 0.1, average=True)), (plain, None):
        rows = model[0](tensor([1, 2])) + model[2](tensor([2, 5]))
        (model[1](rows).square().sum() + model[0].weight.norm()).backward()
        step(kind(model) if kind else torch.optim.SGD([plain[0].weight], 0.1))
    same(ours, plain)
    back = xt.unshard(ours)
    assert type(back[0]) is nn.Embedding and back[0].weight is back[1].weight is back[2].weight
    same(back, plain)


def check_planning():
    def model():
        return nn.ModuleDict({"tiny": nn.EmbeddingBag(3, 4), "large": nn.Embedding(9000, 4),
                              "pinned": nn.EmbeddingBag(50, 4)})

    plain = model()
    torch.manual_seed(dist.get_rank())
    ours = xt.shard(model(), bag_length={"tiny": 5}, layout={"pinned": xgather.Layout([2])})
    same(ours, plain, "rank 0's rows")
    assert ours["tiny"].table.shard.shape == (3, 4), "so small a table is copied"
    assert len(ours["pinned"].table.shard) == (50 if dist.get_rank() == 2 else 0)
    assert len(ours["large"].table.shard) < 9000 or ours["large"].table.shard.shape[1] < 4
    with raises(xgather.ArgumentError, "layout names 'other'"):
        xt.shard(model(), layout={"other": None})
    with raises(xgather.ArgumentError):
        xt.shard(model(), memory_bytes=1000)


def check_embedding():
    plain = nn.Embedding.from_pretrained(torch.randn(9, 3), freeze=False, padding_idx=-2)
    ours = xt.shard(copy.deepcopy(plain))
    for ids in (tensor(7), tensor([7, 7, 1], dtype=torch.int32), torch.randint(9, (2, 3, 4)),
                torch.zeros(0, 2).long(), torch.randint(9, (4, 4)).t()):
        outputs = ours(ids), plain(ids)
        assert torch.equal(*outputs)
        sum(output.square().sum() for output in outputs).backward()
    step(xt.SGD(ours, 0.1, average=True), torch.optim.SGD(plain.parameters(), 0.1))
    same(ours, plain)
    with raises(IndexError, "id 9"):
        ours(tensor([9]))


def check_tables_from_a_seed_or_the_meta_device():
    job = xgather.default_job()
    with xgather.join(fabric="", rank=0, world_size=1) as alone:
        expected = xt.Embedding(3000, 8, seed=5, job=alone).full_weight()
    assert torch.equal(xt.EmbeddingBag(3000, 8, seed=5, job=job).full_weight(), expected)
    assert abs(expected.mean()) < 0.03 and abs(expected.std() - 1) < 0.03
    assert (torch.corrcoef(expected.t()) - torch.eye(8)).abs().max() < 0.08
    model = xt.shard(nn.Sequential(nn.EmbeddingBag(3000, 8, device="meta"))).to_empty(device="cpu")
    nn.init.uniform_(model[0].weight, 2, 4)
    cells = model[0].full_weight()
    assert 2 <= cells.min() < 2.01 and 3.99 < cells.max() <= 4 and abs(cells.mean() - 3) < 0.02
    close(model(tensor([[1, 2]])), cells[1:3].mean(0, True))


def check_writing_to_a_state_dict():
    (ours, _), plain = models(), Model()
    for mine, theirs in zip(ours.state_dict().values(), plain.state_dict().values()):
        mine.detach().narrow(0, 0, len(theirs)).copy_(theirs)
    same(ours, plain)
    state, file = ours.state_dict(), io.BytesIO()
    state["bag.weight"].clone().zero_()
    copy.deepcopy(state)["bag.weight"].zero_()
    torch.save(state, file)
    file.seek(0)
    assert type(torch.load(file)["bag.weight"]) is torch.Tensor
    same(ours, plain)


def check_loading_on_one_rank():
    xt._loads._PATIENCE_SECONDS, rank = 0.1, dist.get_rank()
    ours, _ = models()
    tables, ids = xt.SGD(ours, 1), tensor([[1, 2, 3]])
    for meet in lambda: DistributedDataParallel(ours), tables.step, xgather.default_job().barrier:
        plain = Model()
        if rank == 0:
            ours.load_state_dict(plain.state_dict())
            close(ours(ids), plain(ids))
        dist.barrier()
        meet()
        same(ours.bag, plain.bag)
        same(ours.rows, plain.rows)
        assert ours.rows.weight.store.loaded is None
        dist.barrier()
    plain = Model()
    time.sleep(0.3 * rank)
    ours.load_state_dict(plain.state_dict())
    same(ours, plain, "late ranks")
    tables.step()
    same(ours, plain)
    dist.barrier()
    # The job is left with this still open.
    if rank == 0:
        ours.load_state_dict(plain.state_dict())


def check_uneven_inputs():
    for join in lambda model, _: model.join(), lambda *both: Join(both):
        ours, plain, (dense, _, theirs) = replicated()
        ours.register_comm_hook(None, xt.allreduce_hook)
        tables = xt.SGD(ours, 0.1, average=True)
        schedules = [lr_scheduler.StepLR(each, 1, 0.5) for each in (dense, tables, theirs)]
        ranks = dist.get_world_size()
        with join(ours, tables):
            for number in range(ranks + 1):
                busy = range(max(number - 1, 0), ranks)
                backward(ours, plain, busy=busy)
                for model in [plain, ours] if dist.get_rank() in busy else [plain]:
                    nn.utils.clip_grad_norm_(model.parameters(), 0.5)
                    nn.utils.clip_grad_value_(model.parameters(), 0.05)
                for schedule in schedules if dist.get_rank() in busy else schedules[2:]:
                    step(schedule.optimizer)
                    schedule.step()
        same(ours, plain)


def check_cyclic_schedules_and_groups():
    for schedule in (lambda each: lr_scheduler.OneCycleLR(each, [0.1, 0.3], total_steps=6),
                     lambda each: lr_scheduler.CyclicLR(each, 0.01, [0.1, 0.3], 2)):
        ours, plain = models()
        optimisers = [
            xt.SGD([{"params": ours.bag}, {"params": ours.rows.parameters(), "weight_decay": 0.1}],
                   0.1, average=True),
            torch.optim.SGD([{"params": plain.bag.weight},
                             {"params": plain.rows.weight, "weight_decay": 0.1}], 0.1)]
        schedules = list(map(schedule, optimisers))
        for _ in range(4):
            backward(ours, plain)
            step(*optimisers)
            for each in schedules:
                each.step()
        same(ours, plain)


def step_lazily(weight, state, rule, decay):
    """FBGEMM's formulas, which PyTorch lacks."""
    gradient, weight.grad = weight.grad, None
    touched = gradient.any(1, keepdim=True)
    if rule == "adam":
        before, weight.grad = weight.data.clone(), gradient.to_sparse(1)
        step(state)
        weight.data -= 0.1 * decay * before * touched
    else:
        gradient = (gradient + decay * weight.data) * touched
        state += gradient.square().mean(1, keepdim=True)
        weight.data -= 0.1 * gradient / (state.sqrt() + 1e-3)


def check_optimisers_and_their_checkpoints():
    rules = {"adagrad": xt.Adagrad, "adam": xt.Adam, "rowwise": xt.RowwiseAdagrad, "sgd": xt.SGD}
    for rule, kind in rules.items():
        # As many as there are layouts, so that each rule meets them all with weight decay.
        for decay in 0, 0.2, 0.2, 0.1, 0.1, 0.1:
            ours, plain = models()
            weight = plain.bag.weight
            options = {"weight_decay": decay, **({"momentum": 0.5} if rule == "sgd" else
                                                 {"eps": 1e-3})}
            optimiser = kind(ours.bag, 0.1, average=True, **options)
            theirs = (torch.optim.SparseAdam([weight], 0.1, eps=1e-3) if rule == "adam" else
                      torch.zeros(40, 1) if rule == "rowwise" else
                      getattr(torch.optim, kind.__name__)([weight], 0.1, **options))
            for number in range(3):
                backward(ours, plain)
                step(optimiser)
                if rule in ("adam", "rowwise"):
                    step_lazily(weight, theirs, rule, decay)
                else:
                    step(theirs)
                if number == 1:
                    xt.save("saved", ours, optimiser)
                    nn.init.zeros_(ours.bag.weight)
                    optimiser = kind(ours.bag, 9, average=True)
                    xt.load("saved", ours, optimiser)
            same(ours, plain, (rule, decay))
    with raises(xgather.FileError, "'bag' was not saved with the state of Adam"):
        xt.load("saved", ours, xt.Adam(ours.bag))


def check_the_allreduce_hook():
    ours, plain, optimisers = replicated()
    ours.register_comm_hook(None, xt.allreduce_hook)
    for _ in range(2):
        backward(ours, plain)
        step(*optimisers)
    same(ours, plain)


def check_overlap_and_errors():
    ours, plain = models()
    tables = xt.EmbeddingBagCollection({"bag": ours.bag, "rows": ours.rows})
    optimisers = xt.SGD(tables, 0.1, average=True), torch.optim.SGD(plain.parameters(), 0.1)
    ids = torch.randint(25, (4, 3))
    for _ in range(2):
        given = ids.clone()
        pending = tables.start({"bag": given, "rows": given})
        expected = {"bag": plain.bag(ids), "rows": plain.rows(ids)}
        given.zero_()
        step(*optimisers)
        for name, output in pending.wait().items():
            close(output, expected[name])
            (output.sum() + getattr(plain, name)(ids).sum()).backward()
        assert pending.done()
    same(ours, plain)
    for bad, cause in (ids + 25, "bag 0 has id"), (ids / 2, "ids must be integers"):
        with raises(xgather.ArgumentError, f"feature 'rows': {cause}"):
            tables({"bag": ids, "rows": bad})


def check_autocast():
    ours, plain = (kind.from_pretrained(torch.arange(12.).view(4, 3), False, mode="sum")
                   for kind in (xt.EmbeddingBag, nn.EmbeddingBag))
    top, ids = nn.Linear(3, 2), tensor([[1, 3]])
    with torch.autocast("cpu", torch.bfloat16):
        losses = [top(ours(ids, None, top(torch.ones(1, 3)))).sum(),
                  top(plain(ids, None, top(torch.ones(1, 3)).float())).sum()]
    assert torch.equal(*losses)
    for loss in losses:
        loss.backward()
    step(xt.SGD(ours, 1, average=True), torch.optim.SGD(plain.parameters(), 1))
    same(ours, plain)


def check_tracing():
    ours, plain = models()
    example, ids = torch.randint(40, (2, 5, 3))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        traced = torch.jit.trace(ours, example)
    close(traced(ids), plain(ids))
    backward(traced, plain)
    step(xt.SGD(ours, 0.1, average=True),
         torch.optim.SGD([plain.bag.weight, plain.rows.weight], 0.1))
    close(traced(ids), plain(ids))


def check_onnx_export():
    """The table must be in the file, and the ids must be its input."""
    if CURRENT:
        return  # Its exporter needs the onnx package.
    model, file = nn.Sequential(xt.Embedding(7, 3)), io.BytesIO()
    torch.onnx.export(model, tensor([1, 2]), file, input_names=["the_ids"])
    assert model[0].full_weight().numpy().tobytes() in file.getvalue()
    assert b"Gather" in file.getvalue() and file.getvalue().count(b"the_ids") == 2


def check_another_device():
    """PyTorch's lazy device computes on the CPU, but its tensors need transfers as a GPU's do."""
    import torch._lazy.ts_backend
    torch._lazy.ts_backend.init()
    plain = nn.EmbeddingBag(9, 4, mode="sum")
    ours = nn.Sequential(xt.shard(copy.deepcopy(plain)))
    optimiser = xt.SGD(ours, 0.1, average=True)
    ours.to("lazy")
    ids, factors = tensor([[1, 2], [2, 8]]), torch.rand(2, 2, requires_grad=True)
    moved = factors.detach().to("lazy").requires_grad_()
    output, expected = ours[0](ids.to("lazy"), None, moved), plain(ids, None, factors)
    assert output.device.type == ours[0](ids).device.type == "lazy"
    close(output.cpu(), expected)
    for result in output, expected:
        (result * result).sum().backward()
    close(moved.grad.cpu(), factors.grad)
    step(optimiser, torch.optim.SGD(plain.parameters(), 0.1))
    same(ours, plain)


def check_lookups_with_and_without_gradients_agree():
    ids, starts = torch.tensor([3, 1, 2, 3, 9, 4]), torch.tensor([0, 2, 2, 6])
    for mode, last, padding in itertools.product(["sum", "mean", "max"], [False, True], [None, 3]):
        plain = nn.EmbeddingBag(10, 3, mode=mode, include_last_offset=last, padding_idx=padding)
        ours = xt.shard(copy.deepcopy(plain))
        for given in [(ids, starts), (ids.int(), starts.int()), (ids.view(2, 3),),
                      (ids.view(2, 3).T,), (ids.repeat_interleave(2)[::2], starts.short()),
                      (ids[:0], starts[:2] * 0), (ids.view(2, 3)[:0],)]:
            expected = ours(*given)
            with torch.no_grad():
                close(ours(*given), expected, (mode, last, padding, given))
        close(ours(ids, starts), plain(ids, starts))
    with torch.no_grad():
        for given, cause in [((ids + 1, starts), "has id 10"), ((ids, starts.flip(0)), "offsets"),
                             ((ids.float(), starts), "integers"), ((ids,), "1 dimension")]:
            with raises(ValueError, "feature 'f'", cause):
                xt.EmbeddingBagCollection({"f": ours})({"f": given})


def current_optimiser_hooks():
    from torch.optim.optimizer import register_optimizer_step_post_hook
    optimiser, seen = xt.SGD(models()[0], 0.1), []
    with optimiser.register_step_pre_hook(lambda *_: seen.append("before")):
        assert optimiser.step(lambda: 7) == 7
    with register_optimizer_step_post_hook(lambda *_: seen.append("after")):
        optimiser.step()
    optimiser.step()
    assert seen == ["before", "after"]


def current_grad_scaler():
    ours, plain, (dense, tables, theirs) = replicated()
    scaler = torch.amp.GradScaler("cpu", 1024)
    for overflow in False, True, False:
        backward(ours, plain, scaler.scale)
        if overflow and dist.get_rank() == 0:
            ours.module.bag.weight.grad.mul_(float("inf"))
        if overflow:
            plain.bag.weight.grad = plain.rows.weight.grad = None
        for optimiser in dense, tables:
            scaler.step(optimiser)
        scaler.update()
        ours.zero_grad()
        step(theirs)
        same(ours, plain, overflow)
    assert scaler.get_scale() == 512


def current_distributed_checkpoint():
    import torch.distributed.checkpoint as checkpoint
    (ours, plain), (other, _) = models(), models()
    checkpoint.save(ours.state_dict(), checkpoint_id="distributed")
    checkpoint.load(other.state_dict(), checkpoint_id="distributed")
    same(other, plain)


def current_compile():
    ours, plain = models()
    compiled = torch.compile(ours, fullgraph=True, backend="aot_eager")
    optimisers = (xt.SGD(ours, 0.1, average=True),
                  torch.optim.SGD([plain.bag.weight, plain.rows.weight], 0.1))
    for _ in range(2):
        backward(compiled, plain)
        step(*optimisers)
    same(ours, plain)
    plain = nn.EmbeddingBag(9, 4, mode="sum")
    tables = torch.compile(xt.shard(xt.EmbeddingBagCollection({"a": copy.deepcopy(plain)})),
                           fullgraph=True, backend="aot_eager")
    for count in 4, 7:
        call = torch.randint(9, (count,)), torch.arange(count - 1), torch.rand(count)
        call[2].requires_grad_()
        outputs = tables({"a": call})["a"], plain(*call)
        close(*outputs)
        close(*(torch.autograd.grad(output.square().sum(), call[2])[0] for output in outputs))


def current_torchrec_dlrm():
    import torchrec
    from torchrec.models.dlrm import DLRM
    import xgather.torchrec

    def configs():
        return [torchrec.EmbeddingBagConfig(30, 8, "goods", feature_names=["seen", "bought"]),
                torchrec.EmbeddingBagConfig(9, 8, "users", pooling=torchrec.PoolingType.MEAN)]

    def dlrm(collection):
        return DLRM(collection(configs()), 3, [8], [4, 1])

    plain, direct = dlrm(torchrec.EmbeddingBagCollection), dlrm(
        xgather.torchrec.EmbeddingBagCollection)
    assert 0.1 < direct.state_dict()[
        "sparse_arch.embedding_bag_collection.embedding_bags.users.weight"].abs().max() <= 1 / 3
    direct.load_state_dict(plain.state_dict())
    converted = xt.shard(copy.deepcopy(plain))
    sharded = [DistributedDataParallel(model) for model in (direct, converted)]
    optimisers = [torch.optim.SGD(model.parameters(), 0.5) for model in (plain, *sharded)]
    optimisers += [xt.SGD(model, 0.5, average=True) for model in sharded]
    for _ in range(3):
        for rank in range(dist.get_world_size()):
            lengths, dense = torch.randint(4, (15,)), torch.randn(5, 3)
            sparse = torchrec.KeyedJaggedTensor.from_lengths_sync(
                ["users", "bought", "seen"], torch.randint(9, (int(lengths.sum()),)), lengths)
            expected = (plain(dense, sparse) - 1).square().mean()
            (expected / dist.get_world_size()).backward()
            for model in sharded if rank == dist.get_rank() else []:
                loss = (model(dense, sparse) - 1).square().mean()
                close(loss, expected)
                loss.backward()
        step(*optimisers)
    same(direct, plain)
    same(xt.unshard(converted), plain)
    assert type(converted.sparse_arch.embedding_bag_collection) is torchrec.EmbeddingBagCollection


def run_all_checks():
    """The lone load comes last, so that leaving the job has to meet it."""
    kinds = ("check_", "current_") if CURRENT else "check_"
    checks = [check for name, check in globals().items() if name.startswith(kinds)]
    run_checks(*sorted(checks, key=lambda check: check is check_loading_on_one_rank), gloo=True)


def test_three_ranks_through_a_switch():
    if CURRENT:
        # Once, and not in each rank.
        import torch._dynamo  # noqa: F401
        import torchrec.models.dlrm  # noqa: F401
    assert not run_ranks(3, [], run_all_checks)["proof_failures"]


ktap.run_tests(globals())
