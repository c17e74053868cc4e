"""`gnnbench verify`: audits a ledger, and trains some of its packs again."""
