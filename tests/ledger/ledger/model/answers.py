"""What the model answers with, besides a plain dict of the fields that it expects."""


class Refused(Exception):
    def __init__(self, code, retry_after=None, **fields):
        self.answer = {"code": code, "retry_after": retry_after, **fields}


class OneOf(list):
    """Equal to any of its members, for where the rules leave a choice."""

    def __eq__(self, other):
        return other in self

    def __ne__(self, other):
        return other not in self
