"""The Hasomed RehaStim2, over ScienceMode2."""
