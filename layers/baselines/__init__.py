"""Other authors' networks, to compare ours with."""
