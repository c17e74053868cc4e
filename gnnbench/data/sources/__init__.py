"""The shipped data sets. Each source is one file, which `gnnbench.spec.sources.SOURCES` names."""
