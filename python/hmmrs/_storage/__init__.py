"""What files and pickles share. The engine owns the format."""
