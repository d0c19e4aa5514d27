"""Tables, sentences and units, for the terminal and for HTML alike."""
