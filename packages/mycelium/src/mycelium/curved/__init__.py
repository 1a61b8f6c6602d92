"""Models with angles, rotations or poses: find the mode, then solve in the flat chart there."""
