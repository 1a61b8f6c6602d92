"""What inference returns, and how it is laid out."""
