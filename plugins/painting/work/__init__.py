"""A painting's job, from its turn at the vendor to its files on disk. `running` gives the order of the steps."""
