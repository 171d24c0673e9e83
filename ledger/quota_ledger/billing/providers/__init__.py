"""One file per biller, which turns its events into facts. These need the `service` extra."""
