"""The network of a task that needs one: a private httpbin, and a relay to the hosts that the task names."""
