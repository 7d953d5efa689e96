"""Users' files, as graphs and layers."""
