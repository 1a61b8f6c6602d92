"""Every job and every side. A module named *_sides.py may bring jobs of its own.

It then defines JOBS, MAKERS and PEERS, and ENVIRONMENTS and AGREEMENT where it needs them.
"""

import importlib
from pathlib import Path

import jobs

_MODULES = [
    jobs,
    *(importlib.import_module(p.stem) for p in sorted(Path(__file__).parent.glob("*_sides.py"))),
]


def merged(table):
    return {key: value for module in _MODULES for key, value in getattr(module, table, {}).items()}


JOBS, MAKERS = merged("JOBS"), merged("MAKERS")
SIDES = {name: value for module in _MODULES[1:] for name, value in vars(module).items()}
