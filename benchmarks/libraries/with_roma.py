"""RoMa: conversions between the forms of a rotation."""

import roma
import torch

from benchmarks.contenders import Step
from benchmarks.libraries._data import normal


def rotations(count: int) -> Step:
    matrices, vectors = normal(count, 3, 3).requires_grad_(), normal(count, 3).requires_grad_()

    def step() -> list[torch.Tensor]:
        nearest = roma.special_procrustes(matrices)
        angles = roma.rotmat_geodesic_distance(nearest, roma.rotvec_to_rotmat(vectors))
        ends = roma.rotmat_to_unitquat(nearest), roma.rotvec_to_unitquat(vectors)
        between = roma.unitquat_to_rotvec(roma.unitquat_slerp(*ends, torch.linspace(0, 1, 4)))
        loss = angles.sum() + between.square().sum()
        return [loss, *torch.autograd.grad(loss, (matrices, vectors))]

    return step
