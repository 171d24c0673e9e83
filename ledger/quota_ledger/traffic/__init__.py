"""How many requests the gate saw, by plan and by address: `tally` counts them, and `queries` stores them."""
