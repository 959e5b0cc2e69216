"""Finding the results of tanh and sigmoid that cannot give their slope."""
