"""What fits several models: selection and classification."""
