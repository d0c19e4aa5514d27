"""The command line: one file for each verb.

Help and shell completion import every verb's file, so each imports what is slow (NumPy, Rich, Vulkan) inside its
function.
"""
