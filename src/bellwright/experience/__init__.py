"""Episodes, and what can be learned from them.

`logs` holds the `Log` type and reads one. `simulation` draws episodes from a model. `learning` finds values and
policies without a model. `markov` tests a log for memory, `fitting` estimates a model from it, `rates` one in
continuous time, and `recommending` finds a policy that it supports. `attributing` credits channels with conversions.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
