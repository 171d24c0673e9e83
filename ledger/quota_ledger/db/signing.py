"""Who the journal says made each entry."""

from contextvars import ContextVar

acting_api_key: ContextVar[str | None] = ContextVar("acting_api_key", default=None)
"""The id that the journal records for calls made in this context."""
