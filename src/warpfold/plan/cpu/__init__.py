"""Plans a pass for a CPU: threads, vectors and caches."""
