from typing import final

@final
class ErrorState:
    def __new__(cls, **settings: str) -> ErrorState: ...
