"""From raw EMG to readings, with no I/O. Every sensor that has raw sweeps shares this."""
