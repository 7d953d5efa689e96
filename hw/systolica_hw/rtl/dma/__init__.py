"""The load and store engines: box walker → burst legaliser and chunker → AXI."""
