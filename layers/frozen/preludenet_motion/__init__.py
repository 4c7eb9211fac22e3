"""`PreludeNetMotion`, which was `preludenet_motion` in release 0.3.0. Stored files need it as it is."""
