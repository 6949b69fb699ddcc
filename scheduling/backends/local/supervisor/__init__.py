"""The detached process that looks after one run, and the files through which the backend talks to it.

It may run as root and must start quickly, so it is run as a package of its own, without site-packages.
Import only the standard library here, and sibling modules only by relative name.
"""
