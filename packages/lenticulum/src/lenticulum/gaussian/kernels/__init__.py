"""The compiled loops. They allocate nothing and trust their arguments."""
