"""The gate in front of an ASGI application. The rules of what is charged are in `gate.charging`."""
