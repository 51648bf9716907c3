"""A running vLLM, through its HTTP API."""
