"""Erases the accounts that have been closed, in short transactions. It starts in `job.py`."""
