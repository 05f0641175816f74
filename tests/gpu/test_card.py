"""The pretend card notices the mistakes that the other tests rely on it to notice."""

import pytest
import torch

from tests.support.pretend_gpu import CUDA, fatal_error


def test_it_refuses_mixed_devices_and_follows_cudas_autocast(card):
    ones = torch.ones(2, 2, device=CUDA)
    for mistake in (lambda: ones + torch.ones(2), ones.numpy):
        with pytest.raises((RuntimeError, TypeError)):
            mistake()
    with torch.autocast("cuda", torch.float16):
        assert (ones @ ones).dtype == torch.float16
        assert (ones @ ones).softmax(1).dtype == torch.float32
        assert (ones * 300 @ (ones * 300)).isinf().all()


def test_it_counts_memory_and_runs_out(card):
    card.capacity = 1000
    held = torch.zeros(200, device=CUDA)
    with pytest.raises(torch.OutOfMemoryError):
        held + 1
    assert card.allocated == 800 and held[:9].numel() == 9
    del held
    assert card.allocated == 0


def test_graphs_replay_kernels_share_their_pool_and_cannot_read_values(card):
    values, pool = torch.ones(2, device=CUDA), torch.cuda.graph_pool_handle()
    graphs, results = [torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()], []
    for graph in graphs:
        with torch.cuda.graph(graph, pool):
            results.append((values * 2).add_(1))
    assert results[0].isnan().all()
    values.fill_(3)
    graphs[0].replay()
    assert results[0].tolist() == [7, 7]
    graphs[1].replay()
    assert results[0].isnan().all()
    with pytest.raises(RuntimeError, match="capturing"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        values.sum().item()


def test_a_fatal_error_lasts_and_freeing_pinned_memory_then_aborts(card):
    ones = torch.ones(2, device=CUDA)
    pinned = ones.to("cpu", non_blocking=True)
    card.fail(fatal_error, after=0)
    for _ in range(2):
        with pytest.raises(RuntimeError, match="illegal memory access"):
            ones + 1
    del pinned
    assert "aborted" in card.faults.pop()


def test_its_gradients_are_torchs(card):
    def gradients(device):
        torch.manual_seed(0)
        layer = torch.nn.Linear(3, 4).to(device)
        first, second = layer(torch.ones(2, 3, device=device)).chunk(2, dim=1)
        (first * second + first.sum() * layer.bias[:2]).sum().backward()
        return torch.cat([one.grad.flatten().cpu() for one in layer.parameters()])

    assert torch.allclose(gradients(CUDA), gradients("cpu"))
