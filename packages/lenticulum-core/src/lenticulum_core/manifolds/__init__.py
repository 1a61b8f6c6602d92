"""Angles, rotations and poses: their spaces, and Gaussians in their tangent spaces."""
