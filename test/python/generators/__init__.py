"""Seeded generators of models, for tests against an oracle."""
