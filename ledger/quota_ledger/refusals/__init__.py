"""The refusal log: `log` writes it, and `queries` reads and prunes it."""
