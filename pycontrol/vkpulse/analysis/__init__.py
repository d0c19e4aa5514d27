"""The model of a run that features share: pure functions from a trace's tables to times, counts and shares."""
