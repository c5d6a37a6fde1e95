"""Dagster's web server behind a token. `arcuate ui` runs this module as a process of its own.

Dagster has no login, so its application is built here, through its private calls, and wrapped.
"""

import hmac
import sys

import dagster as dg
import uvicorn
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import WorkspaceFileTarget
from dagster_webserver.app import create_app_from_workspace_process_context
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from arcuate.assets.core.site import Site
from arcuate.pipelines.failure_banner import FailureBanner
from arcuate.pipelines.ui import HOST, token_of

REFUSAL = "This needs its token. Open the link that `arcuate ui` printed."
COOKIE_DAYS = 30


class TokenRequired:
    """Lets a request through if it has the token: in its link, in a header, or in the cookie that a link leaves."""

    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self._app, self._token = app, token
        self._cookie = f"arcuate-token-{port}"  # a browser shares its cookies between a host's ports

    def _is_token(self, given: str | None) -> bool:
        return hmac.compare_digest((given or "").encode(), self._token.encode())

    def _has_token(self, request: HTTPConnection) -> bool:
        _, _, in_header = request.headers.get("authorization", "").partition(" ")
        if self._is_token(in_header) or self._is_token(request.query_params.get("token")):
            return True
        # The browser also sends the cookie for a page that another user serves on another port.
        origin = request.headers.get("origin")
        is_own_page = origin is None or origin.partition("://")[2] == request.headers.get("host")
        return is_own_page and self._is_token(request.cookies.get(self._cookie))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._app if scope["type"] == "lifespan" else self._answer_to(HTTPConnection(scope))
        await answer(scope, receive, send)

    def _answer_to(self, request: HTTPConnection) -> ASGIApp:
        if not self._has_token(request):
            return PlainTextResponse(REFUSAL, status_code=403) if request.scope["type"] == "http" else WebSocketClose()
        if self._is_token(request.query_params.get("token")) and "text/html" in request.headers.get("accept", ""):
            # A browser keeps the token as a cookie, and not in its address bar.
            onward = RedirectResponse(request.url.remove_query_params("token"))
            onward.set_cookie(self._cookie, self._token, max_age=COOKIE_DAYS * 86_400, httponly=True, samesite="lax")
            return onward
        return self._app


def serve(site: Site, port: int, needs_token: bool) -> None:
    workspace = WorkspaceFileTarget(paths=[str(site.dagster_home / "workspace.yaml")])
    with (
        dg.DagsterInstance.from_config(str(site.dagster_home)) as instance,
        WorkspaceProcessContext(
            instance, workspace, version=dg.__version__, code_server_log_level="WARNING"
        ) as context,
    ):
        app: ASGIApp = FailureBanner(create_app_from_workspace_process_context(context))
        app = TokenRequired(app, token_of(site), port) if needs_token else app
        uvicorn.run(app, host=HOST, port=port, log_level="warning")  # which logs no link, and so no token


if __name__ == "__main__":
    root, port, guard = sys.argv[1:]
    serve(Site.open(root), int(port), needs_token=guard == "token")
