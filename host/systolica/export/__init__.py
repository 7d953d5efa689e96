"""What leaves the package as files for other tools."""
