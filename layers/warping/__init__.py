"""`PreCNetWarp`, the network of `precnet_motion`, which predicts by moving real pixels."""
