"""The model files of the field."""
