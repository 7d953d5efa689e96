"""The bytes that commands touch, and from those their waits and whether they may run at all."""
