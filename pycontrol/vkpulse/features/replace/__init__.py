"""`--replace`: an edited shader takes turns with a program's kernel."""
