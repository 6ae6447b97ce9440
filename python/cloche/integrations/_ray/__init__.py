"""The private parts of `cloche.ray`."""
