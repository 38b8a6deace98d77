"""The one way out of a box: model calls, checked, metered and signed on the host."""
