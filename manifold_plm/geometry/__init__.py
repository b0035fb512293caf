"""Manifolds as the estimators see them: a protocol, and what is built on it."""
