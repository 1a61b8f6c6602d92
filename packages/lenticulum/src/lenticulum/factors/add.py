"""z = x + y."""

from collections.abc import Mapping

from lenticulum.factors.linear_gaussian import LinearGaussian


class Add(LinearGaussian):
    """z = x + y exactly: convolution towards ``z``, deconvolution towards ``x`` or ``y``."""

    def __init__(self) -> None:
        super().__init__(1.0, 1.0, var=0.0)
        self.channels = ("x", "y", "z")

    def _shown(self) -> Mapping[str, object]:
        return {}
