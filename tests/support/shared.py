"""The public data sets, which live beside the project."""

from pathlib import Path

import pytest

DATA = Path(__file__).parents[3] / "shared/data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="../shared/data is not there")
