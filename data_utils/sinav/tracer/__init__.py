"""The ray caster, compiled by Numba. Vectors are tuples, so that the inner loops allocate nothing."""
