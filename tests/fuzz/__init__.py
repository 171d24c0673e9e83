"""Damaged input for our own parsers. FUZZ_SEED picks other inputs, and FUZZ_SIZE multiplies them."""

import os

from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st


def fuzzed(examples):
    chosen = settings(
        max_examples=examples * int(os.environ.get("FUZZ_SIZE", 1)),
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    return lambda test: seed(os.environ.get("FUZZ_SEED", ""))(chosen(test))


@st.composite
def damaged(draw, pieces, splinters):
    """The pieces, joined, after a few have been replaced, dropped or pushed apart by a splinter."""
    pieces = list(pieces)
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(pieces)))
        pieces[at : at + draw(st.integers(0, 2))] = draw(st.lists(splinters, max_size=2))
    return "".join(pieces)
