"""What strategies are made of: candidates, features, the Gaussian process and acquisition."""
