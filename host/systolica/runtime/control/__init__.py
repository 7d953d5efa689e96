"""Running commands on a link: the rings, the driver, events, counters and faults."""
