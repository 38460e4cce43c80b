"""The Digitimer D188 electrode selector, through its maker's library."""
