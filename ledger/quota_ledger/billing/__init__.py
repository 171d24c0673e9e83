"""Payments drive plans. Each biller's folder turns its events into facts, and the rest is shared."""
