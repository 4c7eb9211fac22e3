"""`PreCNetWarp`, which was `precnet_motion` in release 0.3.0. Stored files need it exactly as it is."""
