"""The dialogs. None of them runs an event loop of its own."""
