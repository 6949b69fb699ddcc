"""Live regions of pages: each is drawn again only when it may have changed, and once for all if it can be."""
