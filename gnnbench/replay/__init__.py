"""Rebuilds results from the ledger, to prove them (`verify`) and to explain them (`inspect`)."""
