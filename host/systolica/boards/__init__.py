"""Real and simulated boards: the serial backend, and building bitstreams."""
