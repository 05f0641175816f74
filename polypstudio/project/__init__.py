"""What the program stores."""
