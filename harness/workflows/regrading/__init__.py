"""`harness regrade`: grades stored logs again. Start at regrade.py."""
