"""Where the GPU time went: the report of `run` and `report`."""
