"""Values that cannot be changed once they are made, and that every other folder shares."""
