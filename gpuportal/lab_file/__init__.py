"""The lab as a file: describe people, tree and pools, see how the portal differs, and make it so."""
