"""Seeded random kernels, with a NumPy evaluation to compare devices against: see tests/README.md."""
