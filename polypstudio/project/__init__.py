"""The stored project: its SQLite file, its rows and queries, and the frame policy."""
