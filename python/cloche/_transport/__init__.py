"""The connection to the engine: its process, the requests to it, and the pipe that they use."""
