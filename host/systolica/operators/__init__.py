"""Released names, which now live in `systolica.ops`."""
