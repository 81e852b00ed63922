"""The functions and classes that `warpfold` exports."""
