"""The tools that turn the pointer's movements into edits. They work in frame pixels."""
