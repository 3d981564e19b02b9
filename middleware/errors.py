"""Why a request cannot be served. The class names the guilty side, and the message the cause."""


class RequestError(Exception):
    status: int

    def __init__(self, message: str, code: str, *, status: int | None = None, param: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.status = status or self.status
        self.param = param


class ClientError(RequestError):
    status = 400


class UpstreamError(RequestError):
    status = 502


class GatewayError(RequestError):
    status = 500


#: The name under which programs that use `Offline` catch it.
BadRequest = ClientError
