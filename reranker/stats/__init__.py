"""What the engine knows of an index: its layout, counts and vocabulary, at one moment."""
