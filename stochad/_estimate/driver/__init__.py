"""Decides which samples run where and when, and adds up their summaries."""
