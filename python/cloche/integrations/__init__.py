"""The private parts of `cloche.autogen`, `cloche.ray` and the other framework adapters."""
