"""The cycle's step that ends runs and brings the ledger up to now. Start reading at runs.py."""
