"""Real and simulated boards: the backends that reach them, and building bitstreams."""
