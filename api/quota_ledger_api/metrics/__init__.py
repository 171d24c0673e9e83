"""`/metrics`: what each worker counts (`worker`), and what a scrape adds from the ledger (`scrape`)."""
