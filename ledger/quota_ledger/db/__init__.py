"""PostgreSQL plumbing: connections, deadlines, migrations, and the shapes of a call."""
