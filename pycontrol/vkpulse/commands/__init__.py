"""The command line: one file for each verb.

Every verb's file is imported at every start, so each imports what is slow (NumPy, Rich, Vulkan) inside its function.
"""
