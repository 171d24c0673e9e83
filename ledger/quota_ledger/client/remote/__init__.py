"""How commands reach the REST service.

ledgers.py    The two ledgers, and their arguments.
retrying.py   Sees a call through, or takes it back.
batches.py    Joins concurrent attempts into one request.
wire.py       One request, and what its answer means.
"""
