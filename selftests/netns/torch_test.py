#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""xgather.torch against torch.nn.EmbeddingBag, on one rank and across lab hosts.

Every rank draws every rank's batch from one seed, so each can train a whole reference table.
"""

import copy
import importlib.util
import json
import os
import re
import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn, tensor

import ktap
from binding import PACKAGE, raises
from programs import lab_command, run
from ranks import run_ranks
from torch_checks import close, run_checks

import xgather
import xgather.torch as xt

MODES = ["sum", "mean", "max"]
torch.set_num_threads(1)


def pair(weight, **settings):
    return (xt.EmbeddingBag.from_pretrained(weight, freeze=False, **settings),
            nn.EmbeddingBag.from_pretrained(weight.double(), freeze=False, **settings))


def draw_call(random, rows, settings):
    """Return the arguments of a call, and its number of bags."""
    count, dtype = int(random.choice([0, 1, 2, 40, 200])), random.choice(["int32", "int64"])
    if random.random() < 0.25:
        shape, offsets = (count, int(random.integers(1, 6))), None
    else:
        edges = np.cumsum([0, *random.choice([0, 1, 3, 12], count)]).astype(dtype)
        shape = edges[-1:]
        offsets = tensor(edges if settings["include_last_offset"] else edges[:-1])
    ids = tensor((random.random(shape) ** 3 * rows).astype(dtype))
    weights = None
    if settings["mode"] == "sum" and random.random() < 0.5:
        weights = tensor(random.standard_normal(shape, np.float32), requires_grad=True)
    return (ids, offsets, weights), count


def step_reference(reference, sums, rate):
    """SGD, or row-wise Adagrad if there are sums."""
    gradient, reference.weight.grad = reference.weight.grad, None
    if gradient is not None:
        if sums is not None:
            sums += gradient.square().mean(1, keepdim=True)
            gradient /= sums.sqrt() + 1e-10
        reference.weight.data -= rate * gradient


def compare_pass(random, ours, reference, settings, own):
    (ids, offsets, weights), count = draw_call(random, ours.num_embeddings, settings)
    gradient = tensor(random.standard_normal((count, ours.embedding_dim), np.float32))
    doubles = None if weights is None else weights.detach().double().requires_grad_()
    expected = torch.zeros(gradient.shape)
    # PyTorch 1.13 would drop the last bag of 2-D input, and it can't take a batch with no ids.
    reference.include_last_offset = settings["include_last_offset"] and ids.dim() == 1
    if ids.numel():
        expected = reference(ids, offsets, doubles)
        expected.backward(gradient.double())
    if own:
        got = ours(ids, offsets, weights)
        close(got, expected, settings)
        got.backward(gradient)
        if weights is not None and ids.numel():
            close(weights.grad, doubles.grad, settings)


def check_seeded_training():
    job = xgather.default_job()
    for seed in range(int(os.environ.get("XG_TORCH_CASES", 60))):
        random = np.random.default_rng(seed)
        rows, dim = int(random.choice([1, 2, 50, 700])), [1, 3, 16, 64, 65, 8, 1100][seed % 7]
        settings = {"mode": MODES[seed % 3], "include_last_offset": bool(seed % 2),
                    "padding_idx": [None, None, 0, -1][random.integers(4)]}
        ours, reference = pair(tensor(random.standard_normal((rows, dim), np.float32)), **settings)
        sums = torch.full((rows, 1), 0.5).double() if random.random() < 0.5 else None
        optimiser = (xt.SGD(ours, lr=0.1) if sums is None else
                     xt.RowwiseAdagrad(ours, lr=0.1, initial_accumulator_value=0.5))
        for _ in range(2):
            for rank in range(job.world_size):
                for _ in range(random.integers(3)):
                    compare_pass(random, ours, reference, settings, rank == job.rank)
            optimiser.step()
            step_reference(reference, sums, 0.1)
            close(ours.full_weight(), reference.weight, (seed, settings))
            # Or rounding could make another row a maximum.
            reference.weight.data.copy_(ours.full_weight())


def check_inputs_that_broke_other_libraries():
    twos = xt.EmbeddingBag.from_pretrained(torch.full((4, 3), 2.0), padding_idx=3)
    assert (twos(tensor([[0, 1, 2], [0, 3, 3]])) == 2).all()
    weight = torch.randn(6, 65).half().float()
    for mode in MODES:
        ours, reference = pair(weight, mode=mode)
        for ids, offsets in ([1, 2, 3], [0, 0, 1, 1, 3]), ([4] * 4999 + [1], [0]):
            call = tensor(ids), tensor(offsets)
            close(ours(*call), reference(*call))
        assert ours(tensor([]).long(), tensor([0])).tolist() == [[0] * 65]
    plain, ids = xt.EmbeddingBag.from_pretrained(weight), torch.arange(6).reshape(2, 3)
    for other in (weight.t().contiguous().t(), weight.half(), weight.double(), nn.Parameter(weight),
                  weight.repeat_interleave(2, 0)[::2], weight.numpy().astype(">f4")):
        module = xt.EmbeddingBag.from_pretrained(other)
        assert torch.equal(module.full_weight(), weight)
        close(module(ids.int().t().contiguous().t()), plain(ids))
    assert torch.equal(xt.EmbeddingBag.from_pretrained(weight.bfloat16()).full_weight(),
                       weight.bfloat16().float())
    closed = xt.EmbeddingBag.from_pretrained(weight, include_last_offset=True)
    for module, ids, offsets, cause in [
            (plain, [0, 6], [0, 1], "bag 1 has id 6"), (plain, [-1], [0], "bag 0 has id -1"),
            (plain, [0, 1, 2], [0, 2, 1], "offsets[2] is 1"), (plain, [0], [1], "offsets[0] is 1"),
            (plain, [0], [0, 2], "offsets[1] is 2"), (plain, [0], [], "but no bags"),
            (closed, [0, 1], [0, 1], "offsets[1], the last, is 1"), (plain, [[0]], [0], "without"),
            (plain, [0.5], [0], "integers")]:
        with raises(xgather.ArgumentError, cause):
            module(tensor(ids), tensor(offsets))
    with raises(xgather.ArgumentError, "not 1099511627776"):
        xt.EmbeddingBag(2 ** 40, 64)
    with raises(xgather.ArgumentError, "may have 2147483648 rows"):
        xt.EmbeddingBag(2 ** 32, 128)


def check_refusals():
    for setting in ({"max_norm": 1.0}, {"norm_type": 1.0}, {"scale_grad_by_freq": True},
                    {"dtype": torch.float64}):
        with raises(NotImplementedError, *setting):
            xt.EmbeddingBag(4, 2, **setting)
    model, ids = nn.Sequential(xt.EmbeddingBag(4, 2)).float().to("cpu"), tensor([[1]])
    for kind, cause, call in [
            (NotImplementedError, "dtype", model.half),
            (NotImplementedError, "device", lambda: model.to("meta")),
            (NotImplementedError, "'sum'", lambda: model[0](ids, None, torch.ones(1, 1))),
            (IndexError, "padding_idx", lambda: xt.EmbeddingBag(4, 2, padding_idx=4)),
            (ValueError, "mode", lambda: xt.EmbeddingBag(4, 2, mode="min")),
            (NotImplementedError, "copy_", lambda: setattr(model[0], "weight", nn.Parameter())),
            (TypeError, "state_dict", lambda: copy.deepcopy(model)),
            (TypeError, "not parameters", lambda: xt.SGD(nn.Linear(1, 1).parameters(), lr=1)),
            (ValueError, "no xgather", lambda: xt.SGD(nn.Linear(1, 1), lr=1)),
            (ValueError, "lr", lambda: xt.SGD(model, lr=-1))]:
        with raises(kind, cause):
            call()


def check_a_seed_gives_pytorchs_table():
    for rows, dim in (1, 3), (37, 5), (65541, 64), (70000, 65):
        drawn = []
        for kind in xt.EmbeddingBag, nn.EmbeddingBag:
            torch.manual_seed(rows)
            drawn.append((kind(rows, dim, padding_idx=-1), torch.rand(3)))
        (ours, after_ours), (reference, after_reference) = drawn
        job = ours.table.job
        assert np.array_equal(ours.table.shard, reference.weight.data[job.rank::job.world_size])
        assert torch.equal(after_ours, after_reference)


def check_gradients_are_kept_and_dropped():
    ranks = xgather.default_job().world_size
    module, frozen = (xt.EmbeddingBag.from_pretrained(torch.zeros(3, 1), freeze, mode="sum")
                      for freeze in (False, True))
    optimiser = xt.SGD(nn.Sequential(nn.ModuleList([module, frozen]), module), lr=1)
    schedule = torch.optim.lr_scheduler.StepLR(optimiser, 1, 0.5)
    ids, gradient, weights = tensor([[0]]), torch.ones(1, 1), torch.ones(1, 1, requires_grad=True)
    module(ids).backward(gradient)
    optimiser.zero_grad()
    torch.autograd.grad(module(ids, None, weights), weights)
    frozen(ids, None, weights).backward()
    with torch.no_grad():
        assert not module(ids).requires_grad
    assert not frozen(ids).requires_grad
    output = module(ids).mul_(2)
    ids += 1
    output.backward(gradient, retain_graph=True)
    output.backward(gradient)
    late = module(ids, None, weights)
    gradient += 100
    optimiser.step()
    optimiser.step()
    schedule.step()
    with raises(xgather.Error, "has changed"):
        late.backward()
    optimiser.step(lambda: module(ids).backward())
    assert module.full_weight().flatten().tolist() == [-4 * ranks, -0.5 * ranks, 0]
    assert not frozen.full_weight().any()


def check_a_collection():
    ranks = xgather.default_job().world_size
    pairs = {mode: pair(torch.randn(30, dim), mode=mode) for mode, dim in zip(MODES, [3, 64, 70])}
    tables = xt.EmbeddingBagCollection({mode: ours for mode, (ours, _) in pairs.items()})
    ids = torch.randint(30, (9, 4))
    features = {"max": (ids,), "mean": (ids.flatten(), tensor([0, 7])),
                "sum": (ids, None, torch.rand(9, 4))}
    outputs = tables({**features, "max": ids})
    sum(output.square().sum() for output in outputs.values()).backward()
    xt.SGD(tables, lr=0.01).step()
    for mode, (ours, reference) in pairs.items():
        expected = reference.float()(*features[mode])
        close(outputs[mode], expected)
        expected.square().sum().backward()
        close(ours.full_weight(), reference.weight - 0.01 * ranks * reference.weight.grad)


def check_state_dicts():
    job = xgather.default_job()
    ours, reference = (nn.Sequential(kind(50, 7), nn.Linear(7, 1))
                       for kind in (xt.EmbeddingBag, nn.EmbeddingBag))
    ours.load_state_dict(reference.state_dict())
    if job.rank == job.world_size - 1:
        state = ours.state_dict()
        assert list(state) == list(reference.state_dict())
        assert torch.equal(state["0.weight"], reference[0].weight)
    assert ours.load_state_dict({"0.bias": 1}, strict=False) == (
        ["0.weight", "1.weight", "1.bias"], ["0.bias"])
    with raises(RuntimeError, "0.weight has shape (5, 7)"):
        ours.load_state_dict({**reference.state_dict(), "0.weight": torch.zeros(5, 7)})
    optimiser = xt.RowwiseAdagrad(ours)
    optimiser.load_state_dict(xt.RowwiseAdagrad(ours, initial_accumulator_value=3).state_dict())
    assert (optimiser.state_dict()["state"][0]["sum"] == 3).all()
    with raises(ValueError, "shards"):
        optimiser.load_state_dict({**optimiser.state_dict(), "shards": [[9, 10, 50]]})


def check_forked_data_loaders():
    ours, reference = pair(torch.randn(20, 4))
    for ids in torch.utils.data.DataLoader(torch.randint(20, (12, 3)), 4, num_workers=1):
        close(ours(ids), reference(ids))
    with raises(xgather.JobEnded, "forked child"):
        list(torch.utils.data.DataLoader([tensor([0])], num_workers=1,
                                         collate_fn=lambda batch: ours(torch.stack(batch))))


def run_all_checks():
    run_checks(*(check for name, check in globals().items() if name.startswith("check_")))


def test_one_rank():
    run_ranks(1, [], run_all_checks)


def test_three_ranks_through_a_switch():
    report = run_ranks(3, [], run_all_checks)
    assert report["cache_hits"] and report["vectors_merged"] and not report["proof_failures"]


def test_training_under_loss():
    def train():
        os.environ["XG_TORCH_CASES"] = "6"
        run_checks(check_seeded_training)

    report = run_ranks(4, ["--loss", 0.02, "--duplicate", 0.02], train)
    assert report["faults"]["lost"] and report["retries"] and report["vectors_merged"]


def resume_and_train():
    module = xt.EmbeddingBag.from_pretrained(torch.zeros(5, 2), freeze=False, mode="sum")
    model = nn.ModuleDict({"a/b": module})
    optimiser = xt.RowwiseAdagrad(model, lr=1)
    if Path("saved").exists():
        xt.load("saved", model, optimiser)
    if not module.table.job.rank:
        module(tensor([[1, 4]])).sum().backward()
    optimiser.step()
    xt.save("saved", model, optimiser)


def test_resuming_on_another_number_of_ranks():
    for hosts in 3, 2:
        run_ranks(hosts, [], resume_and_train)
    assert np.load("saved/a%2Fb.sum.npy").tolist() == [0, 2, 0, 0, 2]
    assert np.allclose(np.load("saved/a%2Fb.weight.npy").T, np.array([0, 1, 0, 0, 1]) * -1.707107)


def test_the_guide_trains_resumes_on_fewer_ranks_and_serves():
    guide = (PACKAGE / "../../docs/pytorch.md").read_text()
    code = "".join(re.findall(r"```python\n(.*?)```", guide, re.S))

    def rank():
        os.environ.update(MASTER_ADDR="10.0.0.1", MASTER_PORT="29500", GLOO_SOCKET_IFNAME="eth0")
        if importlib.util.find_spec("torchrec"):
            os.environ["WITH_TORCHREC"] = "1"
        names = {}
        exec(code, names)
        assert names["step"] == {3: 14, 2: 29}[int(os.environ["WORLD_SIZE"])]
        assert names["right"] > 0.9, names["right"]

    for hosts in 3, 2:
        run_ranks(hosts, [], rank)
    assert torch.load("plain.pt")["tables.history.weight"].shape == (50_000, 16)


def exchange_tensors():
    job = xgather.join()
    terms = torch.arange(3 * 600.0).reshape(3, 300, 2) % 17 - 8

    def same(got, expected):
        return got.dtype == expected.dtype and torch.equal(got, expected)

    for every in terms, terms.bfloat16(), terms.double(), terms.long():
        own, total = every[job.rank], every.sum(0)
        assert same(xgather.allreduce(job, own), total)
        assert same(xgather.allreduce(job, own[0, 0], op="min"), every[:, 0, 0].min())
        assert same(xgather.reduce_scatter(job, own, op="max"), every.amax(0).chunk(3)[job.rank])
        assert same(xgather.allgather(job, own.T), every.transpose(1, 2))
        assert same(torch.cat(xgather.allgatherv(job, own[:job.rank])),
                    torch.cat([every[1, :1], every[2, :2]]))
        assert same(torch.stack(xgather.alltoall(job, own[:3])), every[:, job.rank])
        for copied in own.clone(), own.T.contiguous().T:
            assert xgather.allreduce(job, copied, out=copied) is copied and same(copied, total)
    weight = nn.Parameter(terms[job.rank].clone())
    xgather.broadcast(job, weight, 1)
    assert same(weight.detach(), terms[1])
    keys, values = terms[job.rank].clone()[:, 0], terms[job.rank, :, 0].bfloat16()
    xgather.sort(job, keys, values)
    assert same(keys, terms[:, :, 0].flatten().sort().values.chunk(3)[job.rank])
    assert same(values.float(), keys)
    with raises(xgather.ArgumentError, "bfloat16", "int16"):
        xgather.allgather(job, keys.to(torch.int16 if job.rank else torch.bfloat16))
    with raises(xgather.ArgumentError, "expanded"):
        xgather.broadcast(job, torch.zeros(1).expand(4))


def test_collectives_take_and_return_tensors():
    run_ranks(3, [], exchange_tensors)


def test_dlrm_under_torchrun_follows_single_process_pytorch():
    dlrm = [PACKAGE / "examples/dlrm.py", "--steps", 30]
    # Debian's torchrun can't parse its own defaults for --redirects and --tee.
    launcher = ('exec "$0" -m torch.distributed.run --nnodes "$WORLD_SIZE" --node_rank "$RANK" '
                '--master_addr 10.0.0.1 --redirects 9:1 --tee 9:1 "$@"')
    sharded = run(*lab_command(2, ["--report", "report.json"], [
        "env", "GLOO_SOCKET_IFNAME=eth0", "sh", "-c", launcher, sys.executable, *dlrm]))
    ours, theirs = ([float(loss) for loss in re.findall(r"step \d+ loss (.*)", output)]
                    for output in (sharded, run(sys.executable, *dlrm, "--plain")))
    assert len(ours) == 30 and np.allclose(ours, theirs, 0, 1e-4), (ours, theirs)
    assert np.mean(ours[-5:]) < 0.9 * ours[0], ours
    report = json.loads(Path("report.json").read_text())
    assert report["cache_hits"] and report["vectors_merged"] and not report["proof_failures"]


ktap.run_tests(globals())
