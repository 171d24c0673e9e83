"""How commands reach the REST service: wire.py makes one attempt, and retrying.py sees a call through."""
