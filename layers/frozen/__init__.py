"""Networks that no preset uses any more. They never change, so that saved files predict as they did."""
