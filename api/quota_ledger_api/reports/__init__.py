"""What operators read, across accounts: usage, allowances, one account's activity, and health."""
