"""Audits a ledger and trains some of its packs again, for `gnnbench verify`."""
