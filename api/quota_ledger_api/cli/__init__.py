"""The commands. Each reads its flags, calls the library, and prints."""
