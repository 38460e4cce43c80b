"""The one loop that every kind of run drives. It has no I/O and no clock of its own."""
