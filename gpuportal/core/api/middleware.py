"""What holds for every call to the API, even one that reaches no route."""

from http import HTTPStatus

from django.http import HttpRequest, HttpResponse

from gpuportal.core.web.middleware import View

from .errors import error_response
from .idempotency import at_most_once

PREFIX = "/api/"
# For the errors that Django answers itself, in HTML.
CAUSES = {
    404: "There is no such route. Each ends with a slash, and /api/v1/ lists them.",
    500: "The portal failed. Its log has the cause.",
}


def is_api_call(request: HttpRequest) -> bool:
    return request.path.startswith(PREFIX)


def api_conventions(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponse:
        if not is_api_call(request):
            return get_response(request)
        response = at_most_once(request, get_response)
        if response.status_code == HTTPStatus.MOVED_PERMANENTLY and not request.path.endswith("/"):
            # A client would follow it with a GET, and take that for its POST having worked.
            return error_response(404, CAUSES[404])
        if response.status_code >= 400 and response.get("Content-Type", "").startswith("text/html"):
            cause = CAUSES.get(response.status_code, f"{response.reason_phrase}.")
            return error_response(response.status_code, cause)
        return response

    return middleware
