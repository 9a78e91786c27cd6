"""The score function's control variate, which knows the state in which each draw was made.

A draw x with the mean μ has the innovation m = x - μ. Let φ be any function of what came before
it, and S the sample's score. Summed over the draws of a site,

    Z = Σ φ·m        D = Σ φ·(tangent of μ)

and then S, Z and S·Z - D all have mean zero. Any sum of them that was fitted on other samples can
be taken from a sample's estimate. The choice of φ changes the variance, and never the mean.
"""
