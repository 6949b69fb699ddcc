"""The manual in docs/: its generated reference, and the pages that the portal serves at /help/."""
