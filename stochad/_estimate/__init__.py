"""Monte Carlo derivatives: estimators, the engines that run them, and the driver."""
