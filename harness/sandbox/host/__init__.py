"""What the back ends ask of the machine that they run on: its disk, cgroups, locks and user namespaces."""
