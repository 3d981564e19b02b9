class BadRequest(Exception):
    """The client's request cannot be served; the message names the cause."""

    def __init__(self, message: str, code: str, *, status: int = 400, param: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.status = status
        self.param = param
