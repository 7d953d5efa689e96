"""What every package needs and none owns: the cache, users' files and progress."""
