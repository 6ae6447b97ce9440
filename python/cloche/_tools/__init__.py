"""Python functions as tools: their schemas, arguments, execution and return values."""
