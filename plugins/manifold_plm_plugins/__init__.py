"""The built-in manifolds, each loaded through an entry point."""
