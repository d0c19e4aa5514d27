"""What limits the frame rate, and what the passes drew."""
