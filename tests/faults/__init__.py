"""The fault harness: `python -m tests.faults --help`. docs/faults.md has the method."""
