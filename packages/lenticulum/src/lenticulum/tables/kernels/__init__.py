"""The compiled loops. They trust their arguments."""
