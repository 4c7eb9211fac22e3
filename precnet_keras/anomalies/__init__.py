"""Watch footage for what is sudden, or for what differs from normal footage of the same camera."""
