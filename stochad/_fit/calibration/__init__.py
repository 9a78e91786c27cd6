"""`calibrate`: the parameters at which a simulator's mean matches data, with their errors."""
