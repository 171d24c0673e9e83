"""The service around the library: REST, console, command line, background jobs, embedded servers."""
