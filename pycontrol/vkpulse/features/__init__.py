"""One package for each feature, with its analysis, its result types and its wording."""
