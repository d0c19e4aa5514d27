"""The live view, on Textual."""
