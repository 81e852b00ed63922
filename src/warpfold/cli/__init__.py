"""The `warpfold` command. The rest of the package never imports this."""
