"""The Digitimer DS8R, through its maker's library."""
