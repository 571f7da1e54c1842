"""Finite Markov chains, reward processes and decision processes, solved with proven bounds."""

import lazy_loader

from bellwright.runtime.garbage import without_collecting

# The public names are listed in __init__.pyi and load on first use, so that the command line starts quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = without_collecting()(__getattr__)
