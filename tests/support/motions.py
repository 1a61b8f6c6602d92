"""Rigid motions as 4×4 matrices, which share no code with the library."""

import numpy as np
from scipy.spatial.transform import RigidTransform, Rotation

import lenticulum as ln

SPACES = [ln.Angle(), ln.SE2(), ln.SO3(), ln.SE3()]
_COLUMNS = {ln.Angle(): [5], ln.SE2(): [0, 1, 5], ln.SO3(): [3, 4, 5], ln.SE3(): list(range(6))}


def hat(space, step):
    x, y, z, a, b, c = np.eye(6)[:, _COLUMNS[space]] @ step
    return np.array([[0, -c, b, x], [c, 0, -a, y], [-b, a, 0, z], [0, 0, 0, 0]])


def matrix_log(space, matrix):
    return np.roll(RigidTransform.from_matrix(matrix).as_exp_coords(), 3)[_COLUMNS[space]]


def as_matrix(space, value):
    value, matrix = np.array(value, ndmin=1), np.eye(4)
    turn = Rotation.from_quat(value[-4:]) if len(value) > 3 else Rotation.from_euler("z", value[-1])
    shifts = {3: 2, 7: 3}.get(len(value), 0)
    matrix[:3, :3], matrix[:shifts, 3] = turn.as_matrix(), value[:shifts]
    return matrix


def random_values(space, rng, count):
    return space.exp(space.unpack(rng.uniform(-1.7, 1.7, (count, space.dimension))))
