import math

import pytest
import torch
from torch.nn import functional

from mome.models.network import Output
from mome.train.losses import (
    cosine_distillation,
    reid_loss,
    relational_distillation,
    triplet_loss,
)

LABELS = torch.tensor([0, 0, 1, 1])


def test_triplet_on_four_scalars():
    features = torch.tensor([[0.0], [1.0], [3.0], [5.0]])
    assert triplet_loss(features, LABELS).item() == pytest.approx(0.315066, abs=1e-6)


def test_triplet_has_a_gradient_at_distance_zero():
    features = torch.ones(4, 3, requires_grad=True)
    triplet_loss(features, LABELS).backward()
    assert features.grad.isfinite().all()


def test_the_global_branch_weighs_as_much_as_all_local_ones():
    features, logits = list(torch.randn(3, 4, 5)), list(torch.randn(3, 4, 2))
    each = [
        functional.cross_entropy(z, LABELS, label_smoothing=0.1) + triplet_loss(f, LABELS)
        for f, z in zip(features, logits, strict=True)
    ]
    expected = each[0] / 2 + each[1] / 4 + each[2] / 4
    torch.testing.assert_close(reid_loss(Output(features, logits), LABELS, 0.1), expected)
    torch.testing.assert_close(reid_loss(Output(features[:1], logits[:1]), LABELS, 0.1), each[0])


def test_cosine_distillation_aims_at_the_teachers_mean():
    teachers = torch.tensor([[[1.0, 0.0]], [[0.0, 1.0]]])
    loss = cosine_distillation(torch.tensor([[2.0, 0.0]]), teachers)
    assert loss.item() == pytest.approx(1 - math.sqrt(0.5))


def test_relational_distillation_by_hand():
    # The student sees three orthogonal images; the teacher sees the first two as one.
    teacher = torch.tensor([[[1.0, 0.0], [1.0, 0.0], [0.0, 1.0]]])
    p = 1 / (1 + math.exp(-1 / 0.5))
    row = p * math.log(2 * p) + (1 - p) * math.log(2 * (1 - p))
    assert relational_distillation(torch.eye(3), teacher, 0.5).item() == pytest.approx(2 * row / 3)


def test_relational_distillation_ignores_the_basis():
    student = torch.randn(6, 4)
    rotated = student @ torch.linalg.qr(torch.randn(4, 4)).Q
    assert relational_distillation(student, rotated[None], 0.1).item() == pytest.approx(0, abs=1e-5)
