"""What subscriptions give an account, whichever biller they are from."""
