"""Messages, ports, run state and the handlers that run a manifest."""
