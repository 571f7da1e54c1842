"""What every layer stands on: kernels, threads, signals, arrays and atomic writes."""
