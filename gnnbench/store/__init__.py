"""The ledger, which records every run of an output folder, and the records that it holds."""
