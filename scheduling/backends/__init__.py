"""The programs that run jobs, behind one small protocol."""
