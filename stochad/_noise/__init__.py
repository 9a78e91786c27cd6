"""Thresholds on continuous noise, under the score function: narrowing and absorption."""
