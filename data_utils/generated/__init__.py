"""Clips that are made as training needs them. A recipe's `generator` names one of the modules here.

Such a module defines `generator(data, stack)`, which gives a `Generator` that lasts until `stack` closes.
"""
