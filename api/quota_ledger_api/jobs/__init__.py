"""Background work. Every worker runs all of it, so each job must be safe beside copies of itself."""
