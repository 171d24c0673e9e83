"""Payments drive plans: the webhook inbox, and what each kind of event does to an account."""
