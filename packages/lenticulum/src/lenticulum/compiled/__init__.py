"""What the kernels of every solver are built with."""
