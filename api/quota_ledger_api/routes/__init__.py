"""The REST routes. Each is a thin call into the library."""
