from functools import partial

import pytest
import torch

from gazebio.training.modules.optimizer import Muon, orthogonalize_matrix
from gazebio.training.modules.schedules import CosineSchedule, TrapezoidSchedule


def test_orthogonalize_keeps_singular_vectors_and_equalizes_singular_values():
    matrix = torch.randn(40, 12, generator=torch.Generator().manual_seed(0)) * torch.linspace(1, 5, 12)
    left_vectors, _, right_vectors = torch.linalg.svd(matrix, full_matrices=False)
    in_singular_basis = left_vectors.T @ orthogonalize_matrix(matrix).float() @ right_vectors.T
    singular_values = in_singular_basis.diag()
    assert 0.6 < singular_values.min() < singular_values.max() < 1.25
    assert (in_singular_basis - singular_values.diag()).abs().max() < 0.05


def record_learning_rates(create_scheduler, step_count):
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1.0)
    scheduler = create_scheduler(optimizer)
    learning_rates = []
    for _ in range(step_count):
        learning_rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step()
    return learning_rates


def test_trapezoid_schedule_warms_up_then_decays_linearly():
    learning_rates = record_learning_rates(partial(TrapezoidSchedule, total_steps=10, decay_fraction=0.5), 10)
    assert learning_rates == pytest.approx([0.5, 1, 1, 1, 1, 1, 0.8, 0.6, 0.4, 0.2])


def test_cosine_schedule_matches_torch_after_its_warmup():
    learning_rates = record_learning_rates(partial(CosineSchedule, total_steps=10), 10)
    expected = record_learning_rates(partial(torch.optim.lr_scheduler.CosineAnnealingLR, T_max=10), 10)
    assert learning_rates == pytest.approx([0.5, *expected[1:]])


def test_muon_updates_parameters_of_any_rank_and_skips_those_without_gradient():
    parameters = [torch.ones((2,) * ndim, requires_grad=True) for ndim in range(6)]
    unused_kernel = torch.ones(2, 2, 2, 2, requires_grad=True)
    optimizer = Muon([*parameters, unused_kernel], lr=0.1)
    sum(parameter.sum() for parameter in parameters).backward()
    optimizer.step()
    assert all((parameter < 1).all() for parameter in parameters)
    assert (unused_kernel == 1).all()
