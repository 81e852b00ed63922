"""Plans a pass for a GPU: M x K tiles over a grid of workgroups."""
