"""What tests against NumPy import: see tests/README.md."""
