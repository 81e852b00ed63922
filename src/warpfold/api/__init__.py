"""What `warpfold` exports: the layer that turns calls into traces and runs them."""
