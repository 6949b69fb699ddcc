"""Who is entitled: accounts, pools, requests, allocations and the ledger."""
