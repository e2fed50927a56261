"""Examples that lie in other libraries' files and objects."""
