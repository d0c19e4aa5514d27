"""The command line: one file for each verb, which parses, calls a feature and prints."""
