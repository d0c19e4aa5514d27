"""`--replace`: an edited shader is checked against a program's kernel, and then timed beside it or applied."""
