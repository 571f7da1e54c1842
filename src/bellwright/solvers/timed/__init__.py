"""Models with rates or durations, as reductions to steps. docs/continuous-methods.md has the arguments."""
