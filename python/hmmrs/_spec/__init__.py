"""A model's constructor arguments to the engine's spec and options."""
