"""asv suites, and the side-by-side comparison with peers."""
