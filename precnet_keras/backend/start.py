"""Set the backend up for this process. It works only before the first tensor is made."""

from precnet_keras.backend import compile_cache
from precnet_keras.backend.current import BACKEND


def start_backend() -> None:
    """Keep compiled programs, and the memory that steps free."""
    compile_cache.start()
    BACKEND.keep_memory()
