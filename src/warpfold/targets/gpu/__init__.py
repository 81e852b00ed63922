"""Source text for GPUs: one writer, and for each language its spellings and capabilities."""
