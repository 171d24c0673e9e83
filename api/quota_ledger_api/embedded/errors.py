class EmbeddedError(Exception):
    """A private server cannot be found, started or stopped. The message gives the cause and a remedy."""
