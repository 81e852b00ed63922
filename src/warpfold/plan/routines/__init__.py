"""Plans order statistics and windows, whose passes have loops of their own."""
