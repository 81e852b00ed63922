"""The reducer algebra, and the arithmetic that built-in reducers share."""
