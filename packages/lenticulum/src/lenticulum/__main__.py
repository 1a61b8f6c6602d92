"""``python -m lenticulum``."""

import sys

from lenticulum.cli import main

if __name__ == "__main__":
    sys.exit(main())
