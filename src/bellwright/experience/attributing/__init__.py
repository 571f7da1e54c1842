"""Which marketing channels deserve the credit for conversions."""
