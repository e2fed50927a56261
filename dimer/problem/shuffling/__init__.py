"""Shuffles as baselines: how they are made, and the tasks that are set against them."""
