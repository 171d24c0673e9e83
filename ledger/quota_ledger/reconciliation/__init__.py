"""Month end: statements, comparisons with the biller, Stripe's meters, and retention."""
