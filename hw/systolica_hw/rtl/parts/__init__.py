"""Small parts that every subsystem builds from."""
