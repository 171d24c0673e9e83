"""What a release promises to the next: its public surface, its schema and its data, and that it installs."""
