"""What a factor's sites may depend on."""

import enum


class Reads(enum.Enum):
    """The beliefs that a factor is given when it is asked for its sites."""

    NOTHING = "the sites are the factor itself"
    CAVITIES = "the belief about each group without its own site, as in expectation propagation"
    POSTERIORS = "the belief about each group, as in variational messages and relinearisation"
