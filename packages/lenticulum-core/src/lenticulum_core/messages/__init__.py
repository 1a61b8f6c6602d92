"""The general rules that give a factor its messages."""
