"""Model files. docs/saved-models.md describes the format."""
