"""Choosing a schedule: the choices, a formula that ranks them, and replays of the best."""
