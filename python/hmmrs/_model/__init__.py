"""`HMM`, the value that it holds once fitted, and what its methods return."""
