"""Finding burned-in text, and covering it."""
