"""`PreCNetFlow`, the network of `precnet_motion`, which moves real pixels and paints what that misses."""
