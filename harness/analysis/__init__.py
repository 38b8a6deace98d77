"""From trials to scores, comparisons and a gate's decision. Pure: no files, no engine."""
