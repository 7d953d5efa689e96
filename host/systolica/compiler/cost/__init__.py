"""The timing model: what a command costs alone, and when those of a program finish."""
