"""`python -m precnet_keras` is the `precnet` command."""

from precnet_keras.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
