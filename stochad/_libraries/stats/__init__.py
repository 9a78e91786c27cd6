"""`scipy.stats`: its families, with formulas that can be differentiated for the common ones."""
