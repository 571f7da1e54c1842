"""The objectives without a discount. docs/undiscounted-proofs.md has the arguments for their bounds.

`reach`, `total` and `average` reduce them to stochastic shortest path problems (`reduction`, `shortest_path`) and to
the gains of end components (`gains`). The `methods` and `exact` only propose, and `certify` proves.
"""
