"""The deletion service: requests, the ledger, kept releases, purges, statements and serving."""
