"""Requests, the ledger, and the splits that honour them."""
