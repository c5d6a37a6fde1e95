"""The training loop and the workers that run it, for any study."""
