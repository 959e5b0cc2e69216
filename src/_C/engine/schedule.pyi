from typing import final

@final
class Schedule: ...
