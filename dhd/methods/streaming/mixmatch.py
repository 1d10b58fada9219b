"""MixMatch."""
