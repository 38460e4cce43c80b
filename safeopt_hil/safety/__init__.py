"""What decides whether a pulse may go out: the certifier, the hard limits and the interlock."""
