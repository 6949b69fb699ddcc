"""The made-up lab that is measured, and how it is built."""
