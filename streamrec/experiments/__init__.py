"""A/B test statistics: confidence intervals, a check for sample ratio mismatch, and a verdict."""
